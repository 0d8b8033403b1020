create view people as from read_json('${DATA}/people/*.jsonl', format = 'newline_delimited', columns = {
  id: bigint, name: varchar, email: varchar, credit_card: varchar, city: varchar, state: varchar,
  date_time: timestamp, extra: varchar});
create view auctions as from read_json('${DATA}/auctions/*.jsonl', format = 'newline_delimited', columns = {
  id: bigint, item: varchar, description: varchar, initial_bid: bigint, reserve: bigint, date_time: timestamp,
  expires: timestamp, seller: bigint, category: bigint, extra: varchar});
create view bids as from read_json('${DATA}/bids/*.jsonl', format = 'newline_delimited', columns = {
  auction: bigint, bidder: bigint, price: bigint, channel: varchar, url: varchar, date_time: timestamp, extra: varchar});

copy (${QUERY}) to '${OUT}/result' (${FILES});
