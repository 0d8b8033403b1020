-- Of bids with one time, an engine may keep any. So the columns in which those differ need only have values.
select sum(copies), sum(copies * hash(
  auction, bidder, date_time, price + length(channel || url || extra) > 0))
from changelog({
  auction: 'bigint', bidder: 'bigint', price: 'bigint', channel: 'varchar', url: 'varchar', date_time: 'timestamp',
  extra: 'varchar'});
