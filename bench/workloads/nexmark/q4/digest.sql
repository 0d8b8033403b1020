-- Flink's average of whole numbers is a whole number.
select sum(copies), sum(copies * hash(category, floor(price)))
from changelog({
  category: 'bigint', price: 'double'});
