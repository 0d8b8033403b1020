# Reads the two tables that pipeline.yaml keeps, and works out each order's share of its day's revenue.
#
#   tailrace run pipeline.yaml
#   tailrace run read.yaml && cat out/shares.csv
#
# A later run reads only the snapshots that are new. The schemas are there for the test, which has no table to ask.
sources:
  orders:
    type: iceberg
    path: out/orders
    mode: cdc
    key: id
    schema: {id: bigint, placed_at: timestamp, total: "decimal(10,2)", status: text}
tables:
  revenue:
    type: iceberg
    path: out/revenue
    schema: {day: date, total: "decimal(20,2)"}
processors:
  shares:
    type: sql
    query: |
      select o.id, r.day, cast(100 * o.total / r.total as int) as percent
      from orders o join revenue r on cast(o.placed_at as date) = r.day
      where o.status <> 'cancelled'
      order by o.id
sinks:
  out: {type: file, input: shares, path: out/shares.csv}
tests:
  - name: an order has its share of the day
    given:
      revenue: [{day: 2024-03-04, total: 80}]
      orders: [{id: 1, placed_at: 2024-03-04T09:00:00Z, total: 20, status: paid}]
    expect:
      out: [{id: 1, percent: 25}]
