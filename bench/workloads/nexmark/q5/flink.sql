${FINAL}
with counts as (
  select auction, window_start, window_end, count(*) as bids
  from table(hop(table bids, descriptor(date_time), interval '2' second, interval '10' second))
  group by auction, window_start, window_end),
most as (select window_start, window_end, max(bids) as bids from counts group by window_start, window_end)
select c.auction, c.window_start, c.bids
from counts c join most m on c.window_start = m.window_start and c.window_end = m.window_end and c.bids >= m.bids
