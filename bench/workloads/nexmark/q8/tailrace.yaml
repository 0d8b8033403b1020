# The people who opened an auction in the 10 seconds in which they joined.
include: [../tailrace.yaml]
sources:
  people: {use: people}
  auctions: {use: auctions}
processors:
  result:
    type: sql
    query: |
      with joined as (select id, name, window_start from tumble(people, date_time, interval '10 seconds') group by all),
      sellers as (select seller, window_start from tumble(auctions, date_time, interval '10 seconds') group by all)
      select p.id, p.name, p.window_start
      from joined p join sellers s on p.id = s.seller and p.window_start = s.window_start
sinks:
  out: {use: results}
