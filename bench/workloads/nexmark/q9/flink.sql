${MINI_BATCHES}
${CHANGELOG}
select id, item, description, initial_bid, reserve, date_time, expires, seller, category, extra,
       auction, bidder, price, bid_time, bid_extra
from (
  select a.*, b.auction, b.bidder, b.price, b.date_time as bid_time, b.extra as bid_extra,
         row_number() over (partition by a.id order by b.price desc, b.date_time) as place
  from auctions a join bids b on a.id = b.auction and b.date_time between a.date_time and a.expires)
where place <= 1
