select sum(copies), sum(copies * hash(
  auction, bidder, price, channel, url, bid_time, bid_extra, item, description, initial_bid, reserve, date_time,
  expires, seller, category, extra))
from changelog({
  auction: 'bigint', bidder: 'bigint', price: 'bigint', channel: 'varchar', url: 'varchar', bid_time: 'timestamp',
  bid_extra: 'varchar', item: 'varchar', description: 'varchar', initial_bid: 'bigint', reserve: 'bigint',
  date_time: 'timestamp', expires: 'timestamp', seller: 'bigint', category: 'bigint', extra: 'varchar'});
