with timed as (select *, time_bucket(interval '10 seconds', date_time) as window_start from bids),
highest as (select window_start, max(price) as price from timed group by window_start)
select b.auction, b.bidder, b.price, b.date_time, b.extra
from timed b join highest h on b.window_start = h.window_start and b.price = h.price
