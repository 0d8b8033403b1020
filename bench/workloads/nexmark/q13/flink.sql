-- Only the legacy file connector can look rows up.
create temporary table labels (id bigint, label string)
with ('connector.type' = 'filesystem', 'connector.path' = 'file://${DATA}/labels.csv', 'format.type' = 'csv');

${FINAL}
select b.auction, b.bidder, b.price, b.date_time, l.label
from (select *, proctime() as read_at from bids) b
join labels for system_time as of b.read_at as l on mod(b.auction, 10000) = l.id
