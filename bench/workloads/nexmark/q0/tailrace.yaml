# Each bid, as it is.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      select auction, bidder, price, date_time, extra from bids
sinks:
  out: {use: results}
