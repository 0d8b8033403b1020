select count(*), sum(hash(auction, price))
from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {
  auction: bigint, price: bigint});
