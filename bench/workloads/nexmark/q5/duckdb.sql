with slides as (select auction, time_bucket(interval '2 seconds', date_time) as start, count(*) as bids from bids group by all),
counts as (
  select auction, start - to_seconds(back) as window_start, sum(bids) as bids from slides, range(0, 10, 2) t(back) group by all),
most as (select window_start, max(bids) as bids from counts group by window_start)
select c.auction, c.window_start, c.bids
from counts c join most m on c.window_start = m.window_start and c.bids >= m.bids
