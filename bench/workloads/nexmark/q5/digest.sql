select count(*), sum(hash(auction, window_start, bids))
from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {
  auction: bigint, window_start: timestamp, bids: bigint});
