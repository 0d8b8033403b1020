${FINAL}
with joined as (
  select id, name, window_start, window_end from table(tumble(table people, descriptor(date_time), interval '10' second))
  group by id, name, window_start, window_end),
sellers as (
  select seller, window_start, window_end from table(tumble(table auctions, descriptor(date_time), interval '10' second))
  group by seller, window_start, window_end)
select p.id, p.name, p.window_start
from joined p join sellers s on p.id = s.seller and p.window_start = s.window_start and p.window_end = s.window_end
