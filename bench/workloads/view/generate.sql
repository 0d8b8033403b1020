-- A log of changes to a quarter as many orders, of which one in ten is a delete, and a customer for every ten orders.
create macro pick(n, salt, choices) as (hash(n * 8 + salt) % choices::ubigint)::bigint;

copy (select n as customer_id, 'c' || n % 200 as country from range(${ROWS} // 40) t(n))
to '${DATA}/customers/all.jsonl' (format json);

copy (
  select n, if(pick(n, 0, 10) = 0, 'delete', 'update') as op, pick(n, 1, ${ROWS} // 4) as order_id,
         pick(n, 2, ${ROWS} // 40) as customer_id, pick(n, 3, 100000) as cents,
         ['new', 'paid', 'sent'][1 + pick(n, 4, 3)] as status
  from range(${ROWS}) t(n) order by n
) to '${DATA}/changes/log.jsonl' (format json);
