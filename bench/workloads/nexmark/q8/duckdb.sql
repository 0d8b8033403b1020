with joined as (select distinct id, name, time_bucket(interval '10 seconds', date_time) as window_start from people),
sellers as (select distinct seller, time_bucket(interval '10 seconds', date_time) as window_start from auctions)
select p.id, p.name, p.window_start
from joined p join sellers s on p.id = s.seller and p.window_start = s.window_start
