# At each winning bid, its seller's average price over that sale and the ten before it.
include: [../tailrace.yaml]
sources:
  auctions: {use: auctions}
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      with winning as (
        select a.id, a.seller, b.price, b.date_time
        from auctions a join bids b on a.id = b.auction and b.date_time between a.date_time and a.expires
        qualify row_number() over (partition by a.id, a.seller order by b.price desc, b.date_time) = 1)
      select seller, avg(price) over (partition by seller order by date_time, id rows 10 preceding) as price from winning
sinks:
  out: {use: results, changelog: true}
