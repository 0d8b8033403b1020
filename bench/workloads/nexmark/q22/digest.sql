select count(*), sum(hash(auction, bidder, price, channel, dir1, dir2, dir3))
from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {
  auction: bigint, bidder: bigint, price: bigint, channel: varchar, dir1: varchar, dir2: varchar, dir3: varchar});
