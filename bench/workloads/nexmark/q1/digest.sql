select count(*), sum(hash(auction, bidder, round(price * 1000)::bigint, date_time, extra))
from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {
  auction: bigint, bidder: bigint, price: double, date_time: timestamp, extra: varchar});
