select sum(copies), sum(copies * hash(
  id, item, description, initial_bid, reserve, date_time, expires, seller, category, extra, auction, bidder, price,
  bid_time, bid_extra))
from changelog({
  id: 'bigint', item: 'varchar', description: 'varchar', initial_bid: 'bigint', reserve: 'bigint', date_time: 'timestamp',
  expires: 'timestamp', seller: 'bigint', category: 'bigint', extra: 'varchar', auction: 'bigint', bidder: 'bigint',
  price: 'bigint', bid_time: 'timestamp', bid_extra: 'varchar'});
