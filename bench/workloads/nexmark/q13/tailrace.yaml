# Each bid, with a label from a file.
include: [../tailrace.yaml]
sources:
  bids: {use: bids}
tables:
  labels:
    type: file
    path: ${DATA}/labels.csv
    format: {type: csv, header: false}
    schema: {id: bigint, label: text}
processors:
  result:
    type: sql
    query: |
      select b.auction, b.bidder, b.price, b.date_time, l.label
      from bids b join labels l on b.auction % 10000 = l.id
sinks:
  out: {use: results}
