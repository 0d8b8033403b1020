-- Flink writes Debezium's events and Pathway writes rows with a `diff`. Both are summed up to the final result.
with written as (
  from read_json('${OUT}/result/[!._]*', format = 'newline_delimited', columns = {
    country: varchar, status: varchar, orders: bigint, cents: bigint, high: bigint, diff: bigint, op: varchar,
    before: 'struct(country varchar, status varchar, orders bigint, cents bigint, high bigint)',
    after: 'struct(country varchar, status varchar, orders bigint, cents bigint, high bigint)'})
), result as (
  select coalesce(after, before, {country: country, status: status, orders: orders, cents: cents, high: high}) as line,
         sum(if(op = 'd', -1, coalesce(diff, 1))) as copies
  from written group by line having copies <> 0
)
select count(*), sum(copies), sum(hash(line) * copies) from result;
