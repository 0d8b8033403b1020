select sum(copies), sum(copies * hash(seller, floor(price)))
from changelog({
  seller: 'bigint', price: 'double'});
