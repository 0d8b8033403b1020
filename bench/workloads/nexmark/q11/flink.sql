${FINAL}
select bidder, count(*) as bids, window_start, window_end
from table(session(table bids partition by bidder, descriptor(date_time), interval '10' second))
group by bidder, window_start, window_end
