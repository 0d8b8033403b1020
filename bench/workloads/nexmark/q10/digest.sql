select count(*), sum(hash(auction, bidder, price, date_time, extra, dt, hm))
from read_csv('${OUT}/result/*/*/[!._]*', header = false, hive_partitioning = true, columns = {
  auction: bigint, bidder: bigint, price: bigint, date_time: timestamp, extra: varchar});
