${MINI_BATCHES}
${CHANGELOG}
with winning as (
  select a.category, max(b.price) as price
  from auctions a join bids b on a.id = b.auction and b.date_time between a.date_time and a.expires
  group by a.id, a.category)
select category, avg(price) as price from winning group by category
