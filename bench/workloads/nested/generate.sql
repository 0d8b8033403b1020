-- Orders as a mix of producers would send them: keys in any order, some missing or null, escapes, and nested values.
create macro pick(n, salt, choices) as (hash(n * 32 + salt) % choices::ubigint)::bigint;
create macro member(name, value) as '"' || name || '":' || value;
create macro shuffled(n, members) as '{' || array_to_string(
  [pair.member for pair in list_sort([{place: hash(n, member), member: member} for member in members])], ',') || '}';

create macro orders(half) as table
select shuffled(n, [
  member('id', n),
  member('placed_at', strftime(timestamp '2026-01-01' + to_milliseconds(n // 10), '"%Y-%m-%dT%H:%M:%S.%gZ"')),
  member('status', ['"paid"', '"open"', '"cancelled"'][1 + pick(n, 1, 3)]),
  member('total', (100 + pick(n, 2, 99999)) / 100),
  member('coupon', [null, null, 'null', '"SAVE' || pick(n, 3, 50) || '"'][1 + pick(n, 4, 4)]),
  member('note', [null, null, '"ring twice"', '"say \"hi\"\nand leave"'][1 + pick(n, 5, 4)]),
  member('customer', shuffled(n, [
    member('id', pick(n, 6, 100000)),
    member('vip', [null, 'true', 'false'][1 + pick(n, 7, 3)]),
    member('address', if(pick(n, 8, 10) = 0, null, shuffled(n, [
      member('city', ['"Lyon"', '"K\u00f6ln"', '"São Paulo"', '"Leeds"'][1 + pick(n, 9, 4)]),
      member('zip', '"' || 10000 + pick(n, 10, 89999) || '"')])))])),
  member('items', to_json([{sku: 'sku-' || pick(n, 11 + i, 5000), qty: 1 + pick(n, 16 + i, 9)}
                           for i in range(1 + pick(n, 21, 4))]))])
from range(half, ${ROWS}, 2) t(n);
copy (from orders(0)) to '${DATA}/events/a.jsonl' (format csv, header false, quote '', delimiter '|');
copy (from orders(1)) to '${DATA}/events/b.jsonl' (format csv, header false, quote '', delimiter '|');
