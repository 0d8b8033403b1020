with moments as (select bidder, date_time, count(*) as bids from bids group by all),
marked as (
  select *, coalesce(date_time - lag(date_time) over (partition by bidder order by date_time) > interval '10 seconds', true) as opens
  from moments),
numbered as (select *, sum(opens::int) over (partition by bidder order by date_time) as session from marked)
select bidder, sum(bids) as bids, min(date_time) as window_start, max(date_time) + interval '10 seconds' as window_end
from numbered group by bidder, session
