select auction, strftime(date_time, '%Y-%m-%d') as dt,
       count(*) as bids,
       count(*) filter (where price < 10000) as low_bids,
       count(*) filter (where price >= 10000 and price < 1000000) as middle_bids,
       count(*) filter (where price >= 1000000) as high_bids,
       min(price) as lowest, max(price) as highest, avg(price) as average, sum(price) as total
from bids group by auction, strftime(date_time, '%Y-%m-%d')
