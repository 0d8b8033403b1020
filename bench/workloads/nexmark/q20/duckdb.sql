select b.auction, b.bidder, b.price, b.channel, b.url, b.date_time as bid_time, b.extra as bid_extra,
       a.item, a.description, a.initial_bid, a.reserve, a.date_time, a.expires, a.seller, a.category, a.extra
from bids b join auctions a on b.auction = a.id
where a.category = 10
