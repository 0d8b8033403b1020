${FINAL}
select auction, bidder, 0.908 * price as price,
       case when extract(hour from date_time) between 8 and 18 then cast('dayTime' as string)
            when extract(hour from date_time) <= 6 or extract(hour from date_time) >= 20 then 'nightTime'
            else cast('otherTime' as string) end as time_of_day,
       date_time, extra, char_length(extra) - char_length(replace(extra, 'c', '')) as letters
from bids where 0.908 * price > 1000000 and 0.908 * price < 50000000
