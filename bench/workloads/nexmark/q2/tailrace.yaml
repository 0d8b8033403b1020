# The bids on some auctions.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      select auction, price from bids where auction % 123 = 0
sinks:
  out: {use: results}
