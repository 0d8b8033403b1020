select count(*), sum(hash(auction, bidder, price, date_time, extra))
from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {
  auction: bigint, bidder: bigint, price: bigint, date_time: timestamp, extra: varchar});
