# The ten highest bids of each auction.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      select * from (select *, row_number() over (partition by auction order by price desc) as place from bids)
      where place <= 10
sinks:
  out: {use: results, changelog: true}
