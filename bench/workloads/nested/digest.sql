select count(*), sum(hash(id, placed_at, total, coupon, note, city, first_sku))
from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {
  id: bigint, placed_at: timestamp, total: double, coupon: varchar, note: varchar, city: varchar, first_sku: varchar});
