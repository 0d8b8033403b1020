# How many bids each bidder made in each 10 seconds of the clock.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      select bidder, count(*) as bids, window_start, window_end
      from tumble(bids, processing_time(), interval '10 seconds') group by bidder, window_start, window_end
sinks:
  out: {use: results}
