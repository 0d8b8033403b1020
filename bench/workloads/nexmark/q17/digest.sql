-- Flink's average of whole numbers is a whole number.
select sum(copies), sum(copies * hash(
  auction, dt, bids, low_bids, middle_bids, high_bids, lowest, highest, floor(average), total))
from changelog({
  auction: 'bigint', dt: 'varchar', bids: 'bigint', low_bids: 'bigint', middle_bids: 'bigint', high_bids: 'bigint',
  lowest: 'bigint', highest: 'bigint', average: 'double', total: 'bigint'});
