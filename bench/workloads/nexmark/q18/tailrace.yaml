# Each bidder's last bid in each auction.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      select auction, bidder, price, channel, url, date_time, extra
      from (select *, row_number() over (partition by bidder, auction order by date_time desc) as place from bids)
      where place <= 1
sinks:
  out: {use: results, changelog: true}
