# The bids in a range of prices, converted, with their time of day and a count of one letter.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      select auction, bidder, 0.908 * price as price,
             case when extract(hour from date_time) between 8 and 18 then 'dayTime'
                  when extract(hour from date_time) <= 6 or extract(hour from date_time) >= 20 then 'nightTime'
                  else 'otherTime' end as time_of_day,
             date_time, extra, char_length(extra) - char_length(replace(extra, 'c', '')) as letters
      from bids where 0.908 * price > 1000000 and 0.908 * price < 50000000
sinks:
  out: {use: results}
