-- An auction site in the manner of Nexmark: 10,000 events a second, and of each 50 one is a person, 3 are auctions and
-- 46 are bids. Most bids are on a hot auction, and by a hot bidder. Times are multiples of 3 ms, so no pause is exactly
-- a session's gap, where the engines differ.
create macro pick(n, salt, choices) as (hash(n * 16 + salt) % choices::ubigint)::bigint;
create macro moment(n) as strftime(timestamp '2026-01-01' + to_milliseconds(n // 30 * 3), '%Y-%m-%dT%H:%M:%S.%gZ');
create macro person(n, salt) as
  if(pick(n, salt, 4) > 0, n // 5000 * 100, greatest(0, n // 50 - pick(n, salt + 1, 1000)));
create macro padding(n, times) as repeat(md5(n::varchar), times);

create macro people(half) as table
select n // 50 as id, 'Person ' || pick(n, 1, 10000) as name, 'p' || n || '@example.org' as email,
       ['Phoenix', 'Boise', 'Portland', 'Seattle'][1 + pick(n, 2, 4)] as city, moment(n) as date_time, padding(n, 3) as extra
from range(half * 50, ${ROWS}, 100) t(n);

create macro auctions(half) as table
select n // 50 * 3 + n % 50 - 1 as id, 'Item ' || pick(n, 1, 100000) as item, pick(n, 2, 100000) as initial_bid,
       person(n, 3) as seller, 10 + pick(n, 5, 5) as category, moment(n) as date_time, padding(n, 10) as extra
from range(half, ${ROWS}, 2) t(n) where n % 50 between 1 and 3;

create macro bids(half) as table
select if(pick(n, 1, 2) = 0, n // 50 * 3 // 100 * 100, greatest(0, n // 50 * 3 - pick(n, 2, 100))) as auction,
       person(n, 3) as bidder, 100 + pick(n, 5, 99999989) as price,
       ['web', 'app', 'mail', 'partner'][1 + pick(n, 6, 4)] as channel, moment(n) as date_time, padding(n, 2) as extra
from range(half, ${ROWS}, 2) t(n) where n % 50 > 3;

copy (from people(0)) to '${DATA}/people/a.jsonl' (format json);
copy (from people(1)) to '${DATA}/people/b.jsonl' (format json);
copy (from auctions(0)) to '${DATA}/auctions/a.jsonl' (format json);
copy (from auctions(1)) to '${DATA}/auctions/b.jsonl' (format json);
copy (from bids(0)) to '${DATA}/bids/a.jsonl' (format json);
copy (from bids(1)) to '${DATA}/bids/b.jsonl' (format json);
