select count(*), sum(hash(auction, bidder, price, channel, channel_id))
from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {
  auction: bigint, bidder: bigint, price: bigint, channel: varchar, channel_id: varchar});
