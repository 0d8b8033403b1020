-- An auction site in the manner of Nexmark: 10,000 events a second, and of each 50 one is a person, 3 are auctions and
-- 46 are bids. Most bids are on a hot auction, and by a hot bidder. Times are multiples of 3 ms, so no pause is exactly
-- a session's gap, where the engines differ. An auction lasts about as long as it takes for 100 more to open.
create macro pick(n, salt, choices) as (hash(n * 16 + salt) % choices::ubigint)::bigint;
create macro moment(n, later_ms := 0) as
  strftime(timestamp '2026-01-01' + to_milliseconds(n // 30 * 3 + later_ms), '%Y-%m-%dT%H:%M:%S.%gZ');
-- From 100 to 100 million, with as many in each power of ten.
create macro price(n, salt) as round(100 * pow(10, pick(n, salt, 6000000) / 1000000))::bigint;
-- Half of the bids come through one of four channels, and the others through one of 10,000.
create macro channel(n) as if(pick(n, 6, 2) = 0, pick(n, 7, 4), 4 + pick(n, 7, 10000));
create macro folder(channel, salt) as md5((channel * 3 + salt)::varchar)[:3 + pick(channel, salt, 3)] || '/';
create macro url(channel) as
  'https://www.example.org/' || folder(channel, 0) || folder(channel, 1) || folder(channel, 2) || 'item.htm?query=1'
  || if(channel >= 4 and channel % 10 > 0, '&channel_id=' || pick(channel, 3, 2000000000), '');
create macro person(n, salt) as
  if(pick(n, salt, 4) > 0, n // 5000 * 100, greatest(0, n // 50 - pick(n, salt + 1, 1000)));
create macro padding(n, times) as repeat(md5(n::varchar), times);

create macro people(half) as table
select n // 50 as id, 'Person ' || pick(n, 1, 10000) as name, 'p' || n || '@example.org' as email,
       (1000000000000000 + pick(n, 3, 9000000000000000))::varchar as credit_card,
       ['Phoenix', 'Boise', 'Portland', 'Seattle'][1 + pick(n, 2, 4)] as city,
       ['AZ', 'CA', 'ID', 'OR', 'WA', 'WY'][1 + pick(n, 4, 6)] as state, moment(n) as date_time, padding(n, 3) as extra
from range(half * 50, ${ROWS}, 100) t(n);

create macro auctions(half) as table
select n // 50 * 3 + n % 50 - 1 as id, 'Item ' || pick(n, 1, 100000) as item, padding(-n, 2) as description,
       price(n, 2) as initial_bid, initial_bid + price(n, 6) as reserve, moment(n) as date_time,
       moment(n, later_ms := 1 + pick(n, 7, 333)) as expires, person(n, 3) as seller, 10 + pick(n, 5, 5) as category,
       padding(n, 10) as extra
from range(half, ${ROWS}, 2) t(n) where n % 50 between 1 and 3;

create macro bids(half) as table
select if(pick(n, 1, 2) = 0, n // 50 * 3 // 100 * 100, greatest(0, n // 50 * 3 - pick(n, 2, 100))) as auction,
       person(n, 3) as bidder, price(n, 5) as price,
       coalesce(['Google', 'Facebook', 'Baidu', 'Apple'][1 + channel(n)], 'channel-' || channel(n)) as channel,
       url(channel(n)) as url, moment(n) as date_time, padding(n, 2) as extra
from range(half, ${ROWS}, 2) t(n) where n % 50 > 3;

copy (select n, 'Label ' || n from range(10000) t(n)) to '${DATA}/labels.csv' (header false);
copy (from people(0)) to '${DATA}/people/a.jsonl' (format json);
copy (from people(1)) to '${DATA}/people/b.jsonl' (format json);
copy (from auctions(0)) to '${DATA}/auctions/a.jsonl' (format json);
copy (from auctions(1)) to '${DATA}/auctions/b.jsonl' (format json);
copy (from bids(0)) to '${DATA}/bids/a.jsonl' (format json);
copy (from bids(1)) to '${DATA}/bids/b.jsonl' (format json);
