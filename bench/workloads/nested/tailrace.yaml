# JSON with nested, optional and reordered fields in, flat JSON out.
name: nested
state: ${OUT}/state
sources:
  orders:
    type: file
    path: ${DATA}/events/*.jsonl
    schema:
      id: bigint
      placed_at: timestamp
      status: text
      total: double
      coupon: text
      note: text
      customer: {id: bigint, vip: boolean, address: {city: text, zip: text}}
      items: [{sku: text, qty: int}]
processors:
  paid:
    type: sql
    query: |
      select id, placed_at, total, coalesce(coupon, 'none') as coupon, note,
             customer.address.city as city, items[1]['sku'] as first_sku
      from orders where status = 'paid'
sinks:
  out: {type: file, input: paid, path: "${OUT}/result/", format: json}
