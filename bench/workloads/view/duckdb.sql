copy (
  with newest as (
    select unnest(arg_max({op: op, customer_id: customer_id, cents: cents, status: status}, n))
    from read_json('${DATA}/changes/log.jsonl', format = 'newline_delimited', columns = {
      n: bigint, op: varchar, order_id: bigint, customer_id: bigint, cents: bigint, status: varchar})
    group by order_id
  )
  select country, status, count(*) as orders, sum(cents)::bigint as cents, max(cents) as high
  from newest join read_json('${DATA}/customers/all.jsonl', format = 'newline_delimited', columns = {
    customer_id: bigint, country: varchar}) using (customer_id)
  where op <> 'delete' group by country, status
) to '${OUT}/result' (format json, per_thread_output);
