# The highest bids of each 10 seconds.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      with timed as (select * from tumble(bids, date_time, interval '10 seconds')),
      highest as (select window_start, max(price) as price from tumble(bids, date_time, interval '10 seconds') group by window_start)
      select b.auction, b.bidder, b.price, b.date_time, b.extra
      from timed b join highest h on b.window_start = h.window_start and b.price = h.price
sinks:
  out: {use: results}
