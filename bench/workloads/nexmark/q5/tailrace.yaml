# The auctions with the most bids in the last 10 seconds, every 2 seconds.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      with counts as (
        select auction, window_start, count(*) as bids
        from hop(bids, date_time, interval '2 seconds', interval '10 seconds') group by auction, window_start),
      most as (select window_start, max(bids) as bids from counts group by window_start)
      select c.auction, c.window_start, c.bids
      from counts c join most m on c.window_start = m.window_start and c.bids >= m.bids
sinks:
  out: {use: results}
