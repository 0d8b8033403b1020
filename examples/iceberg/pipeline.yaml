# Keeps two Iceberg tables from a log of changes: the orders as they are now, and each day's revenue. The data is made up.
#
#   tailrace run pipeline.yaml
#   tailrace sql "select * from 'out/revenue' order by day"
#   echo '{"op": "delete", "id": 1}' >> orders.jsonl     # then run both again
#
# It needs no server. docs/postgres-to-iceberg.md does the same from a database, and reads the tables in other engines.
sources:
  log:
    type: file
    path: orders.jsonl
    schema: {op: text, id: bigint, placed_at: timestamp, total: "decimal(10,2)", status: text}
processors:
  orders: {type: upsert, input: log, key: id, op: op}
  revenue:
    type: sql
    query: |
      select cast(placed_at as date) as day, count(*) as orders, sum(total) as total
      from orders where status <> 'cancelled' group by 1
sinks:
  lake: {type: iceberg, input: orders, path: out/orders, partition_by: [day(placed_at)]}
  report: {type: iceberg, input: revenue, path: out/revenue}
tests:
  - name: an update replaces its order, and a delete removes it
    given:
      log:
        - {op: insert, id: 1, placed_at: 2024-03-04T09:00:00Z, total: 40, status: placed}
        - {op: insert, id: 2, placed_at: 2024-03-04T10:00:00Z, total: 25, status: placed}
        - {$wait: 5s}
        - {op: update, id: 1, placed_at: 2024-03-04T09:00:00Z, total: 35, status: paid}
        - {op: delete, id: 2}
    expect:
      lake: [{id: 1, total: 35, status: paid}]
      report: [{day: 2024-03-04, orders: 1, total: 35}]
  - name: a cancelled order stays in the table and leaves the revenue
    given:
      log:
        - {op: insert, id: 1, placed_at: 2024-03-04T09:00:00Z, total: 40, status: placed}
        - {$wait: 5s}
        - {op: update, id: 1, placed_at: 2024-03-04T09:00:00Z, total: 40, status: cancelled}
    expect:
      lake: [{id: 1, status: cancelled}]
      report: []
