# Orders that land in a bucket are joined with their shops, and become Parquet with a folder for each region.
# The state is in the bucket too, so any machine can make the next run, which reads only new objects.
#
#   aws s3 cp shops.csv s3://BUCKET/demo/
#   aws s3 cp orders.jsonl s3://BUCKET/demo/inbox/
#   tailrace run pipeline.yaml --set ROOT=s3://BUCKET/demo
name: s3-lake
state: ${ROOT:-s3://lake/demo}/state
checkpoint: {interval: 10s}

sources:
  orders:
    type: file
    path: ${ROOT:-s3://lake/demo}/inbox/*.jsonl
    follow: ${FOLLOW:-false}
    schema: {id: bigint, shop_id: int, total: "decimal(10,2)"}

tables:
  shops:
    type: file
    path: ${ROOT:-s3://lake/demo}/shops.csv
    schema: {shop_id: int, region: text}

processors:
  placed:
    type: sql
    query: select id, total, region from orders left join shops using (shop_id)

sinks:
  lake:
    type: file
    input: placed
    path: ${ROOT:-s3://lake/demo}/orders/
    format: parquet
    partition_by: [region]

tests:
  - name: an order of an unknown shop has no region
    given:
      shops: [{shop_id: 1, region: north}]
      orders: [{id: 1, shop_id: 1, total: 5}, {id: 2, shop_id: 9, total: 7}]
    expect:
      lake: [{id: 1, region: north}, {id: 2, region: null}]
