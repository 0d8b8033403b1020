# Each bid, to CSV files in a folder for each minute.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
processors:
  result:
    type: sql
    query: |
      select auction, bidder, price, date_time, extra,
             to_char(date_time, 'YYYY-MM-DD') as dt, to_char(date_time, 'HH24:MI') as hm
      from bids
sinks:
  out: {use: results, format: {type: csv, header: false}, partition_by: [dt, hm]}
