create table orders (
  id bigint, placed_at timestamp_ltz(3), status string, total double, coupon string, note string,
  customer row<id bigint, vip boolean, address row<city string, zip string>>, items array<row<sku string, qty int>>
) with ('connector' = 'filesystem', 'path' = '${DATA}/events', 'format' = 'json',
        'json.timestamp-format.standard' = 'ISO-8601');

create table paid
with ('connector' = 'filesystem', 'path' = '${OUT}/result', 'format' = 'json',
      'json.timestamp-format.standard' = 'ISO-8601') as
select id, placed_at, total, coalesce(coupon, 'none') as coupon, note,
       customer.address.city as city, items[1].sku as first_sku
from orders where status = 'paid';
