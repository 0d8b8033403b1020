# Each bid, in another currency.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      select auction, bidder, 0.908 * price as price, date_time, extra from bids
sinks:
  out: {use: results}
