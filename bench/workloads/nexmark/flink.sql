create table people (
  id bigint, name string, email string, city string, date_time timestamp_ltz(3), extra string,
  watermark for date_time as date_time - interval '4' second
) with ('connector' = 'filesystem', 'path' = '${DATA}/people', 'format' = 'json',
        'json.timestamp-format.standard' = 'ISO-8601');

create table auctions (
  id bigint, item string, initial_bid bigint, seller bigint, category bigint, date_time timestamp_ltz(3), extra string,
  watermark for date_time as date_time - interval '4' second
) with ('connector' = 'filesystem', 'path' = '${DATA}/auctions', 'format' = 'json',
        'json.timestamp-format.standard' = 'ISO-8601');

create table bids (
  auction bigint, bidder bigint, price bigint, channel string, date_time timestamp_ltz(3), extra string,
  watermark for date_time as date_time - interval '4' second
) with ('connector' = 'filesystem', 'path' = '${DATA}/bids', 'format' = 'json',
        'json.timestamp-format.standard' = 'ISO-8601');

create table results
with ('connector' = 'filesystem', 'path' = '${OUT}/result', 'format' = 'json',
      'json.timestamp-format.standard' = 'ISO-8601') as
${QUERY};
