select bidder, count(*) as bids, time_bucket(interval '10 seconds', now()::timestamp) as window_start,
       window_start + interval '10 seconds' as window_end
from bids group by all
