${FINAL}
with timed as (select * from table(tumble(table bids, descriptor(date_time), interval '10' second))),
highest as (select window_start, window_end, max(price) as price from timed group by window_start, window_end)
select b.auction, b.bidder, b.price, b.date_time, b.extra
from timed b join highest h on b.window_start = h.window_start and b.window_end = h.window_end and b.price = h.price
