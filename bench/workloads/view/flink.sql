-- Mini-batches fold a key's changes before they reach state, and turn on two-phase aggregation.
set 'table.exec.mini-batch.enabled' = 'true';
set 'table.exec.mini-batch.allow-latency' = '1 s';
set 'table.exec.mini-batch.size' = '100000';
-- State is on the heap, where it is fastest. Each checkpoint would write all of it, and the job's end would wait for a
-- rare one, so there are none. That is Flink's best case.
reset 'execution.checkpointing.interval';

create table changes (
  op string, order_id bigint, customer_id bigint, cents bigint, status string, read_at as proctime()
) with ('connector' = 'filesystem', 'path' = '${DATA}/changes', 'format' = 'json');

-- With a primary key here, Flink would also aggregate before the join, which takes it longer.
create table customers (customer_id bigint, country string)
with ('connector' = 'filesystem', 'path' = '${DATA}/customers', 'format' = 'json');

create table results (country string, status string, orders bigint, cents bigint, high bigint)
with ('connector' = 'filesystem', 'path' = '${OUT}/result', 'format' = 'debezium-json');

-- The log is one split, so each order's changes arrive in order. Flink plans this rank as a deduplication.
create view newest as
select order_id, op, customer_id, cents, status
from (select *, row_number() over (partition by order_id order by read_at desc) as place from changes)
where place = 1;

insert into results
select country, status, count(*), sum(cents), max(cents)
from newest join customers on newest.customer_id = customers.customer_id
where op <> 'delete' group by country, status;
