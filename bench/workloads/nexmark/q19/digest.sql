-- Bids with one price may come in any order. So the columns in which those differ need only have values.
select sum(copies), sum(copies * hash(
  auction, price, place, bidder + epoch(date_time) + length(channel || url || extra) > 0))
from changelog({
  auction: 'bigint', bidder: 'bigint', price: 'bigint', channel: 'varchar', url: 'varchar', date_time: 'timestamp',
  extra: 'varchar', place: 'bigint'});
