select count(*), sum(hash(auction, bidder, price, date_time, label))
from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {
  auction: bigint, bidder: bigint, price: bigint, date_time: timestamp, label: varchar});
