${MINI_BATCHES}
${CHANGELOG}
select auction, bidder, price, channel, url, date_time, extra
from (select *, row_number() over (partition by bidder, auction order by date_time desc) as place from bids)
where place <= 1
