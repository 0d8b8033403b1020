select count(*), sum(hash(bidder, bids, window_start, window_end))
from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {
  bidder: bigint, bids: bigint, window_start: timestamp, window_end: timestamp});
