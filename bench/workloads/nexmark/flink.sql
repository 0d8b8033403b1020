create table people (
  id bigint, name string, email string, credit_card string, city string, state string,
  date_time timestamp_ltz(3), extra string,
  watermark for date_time as date_time - interval '4' second
) with ('connector' = 'filesystem', 'path' = '${DATA}/people', 'format' = 'json',
        'json.timestamp-format.standard' = 'ISO-8601');

create table auctions (
  id bigint, item string, description string, initial_bid bigint, reserve bigint, date_time timestamp_ltz(3),
  expires timestamp_ltz(3), seller bigint, category bigint, extra string,
  watermark for date_time as date_time - interval '4' second
) with ('connector' = 'filesystem', 'path' = '${DATA}/auctions', 'format' = 'json',
        'json.timestamp-format.standard' = 'ISO-8601');

create table bids (
  auction bigint, bidder bigint, price bigint, channel string, url string, date_time timestamp_ltz(3), extra string,
  watermark for date_time as date_time - interval '4' second
) with ('connector' = 'filesystem', 'path' = '${DATA}/bids', 'format' = 'json',
        'json.timestamp-format.standard' = 'ISO-8601');

${QUERY};
