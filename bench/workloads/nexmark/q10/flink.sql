create table results (
  auction bigint, bidder bigint, price bigint, date_time timestamp_ltz(3), extra string, dt string, hm string
) partitioned by (dt, hm) with ('connector' = 'filesystem', 'path' = '${OUT}/result', 'format' = 'csv');

insert into results
select auction, bidder, price, date_time, extra,
       date_format(date_time, 'yyyy-MM-dd') as dt, date_format(date_time, 'HH:mm') as hm
from bids
