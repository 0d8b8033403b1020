select count(*), sum(hash(
  auction, bidder, round(price * 1000)::bigint, time_of_day, date_time, extra, letters))
from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {
  auction: bigint, bidder: bigint, price: double, time_of_day: varchar, date_time: timestamp, extra: varchar, letters:
  bigint});
