# For each auction and day, the bids at three levels of price, and their prices.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      select auction, to_char(date_time, 'YYYY-MM-DD') as dt,
             count(*) as bids,
             count(*) filter (where price < 10000) as low_bids,
             count(*) filter (where price >= 10000 and price < 1000000) as middle_bids,
             count(*) filter (where price >= 1000000) as high_bids,
             min(price) as lowest, max(price) as highest, avg(price) as average, sum(price) as total
      from bids group by auction, to_char(date_time, 'YYYY-MM-DD')
sinks:
  out: {use: results, changelog: true}
