# Each bid, with the first three folders of its URL.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      select auction, bidder, price, channel,
             split_part(url, '/', 4) as dir1, split_part(url, '/', 5) as dir2, split_part(url, '/', 6) as dir3
      from bids
sinks:
  out: {use: results}
