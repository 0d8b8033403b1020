-- Unchecked: Flink drops the window of processing time that is open when the input ends.
create view clocked as select *, proctime() as read_at from bids;

${FINAL}
select bidder, count(*) as bids, window_start, window_end
from table(tumble(table clocked, descriptor(read_at), interval '10' second))
group by bidder, window_start, window_end
