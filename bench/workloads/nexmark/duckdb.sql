create view people as from read_json('${DATA}/people/*.jsonl', format = 'newline_delimited', columns = {
  id: bigint, name: varchar, email: varchar, city: varchar, date_time: timestamp, extra: varchar});
create view auctions as from read_json('${DATA}/auctions/*.jsonl', format = 'newline_delimited', columns = {
  id: bigint, item: varchar, initial_bid: bigint, seller: bigint, category: bigint, date_time: timestamp, extra: varchar});
create view bids as from read_json('${DATA}/bids/*.jsonl', format = 'newline_delimited', columns = {
  auction: bigint, bidder: bigint, price: bigint, channel: varchar, date_time: timestamp, extra: varchar});

copy (${QUERY}) to '${OUT}/result' (format json, per_thread_output);
