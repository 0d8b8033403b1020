copy (
  select id, placed_at, total, coalesce(coupon, 'none') as coupon, note,
         customer.address.city as city, items[1].sku as first_sku
  from read_json('${DATA}/events/*.jsonl', format = 'newline_delimited', columns = {
    id: bigint, placed_at: timestamp, status: varchar, total: double, coupon: varchar, note: varchar,
    customer: 'struct(id bigint, vip boolean, address struct(city varchar, zip varchar))',
    items: 'struct(sku varchar, qty integer)[]'})
  where status = 'paid'
) to '${OUT}/result' (format json, per_thread_output);
