# A table's rows, and then every change to them, become a history in Parquet.
#
#   eval "$(scripts/servers start postgres)"
#   psql "$POSTGRES_URL" -f examples/postgres-changes/orders.sql
#   tailrace run examples/postgres-changes/pipeline.yaml
#   psql "$POSTGRES_URL" -c "update orders set status = 'shipped' where id = 1"
#
# The server keeps its log for this pipeline until you run `tailrace retire` on it.
name: postgres-changes

sources:
  orders:
    type: postgres
    url: ${POSTGRES_URL:-postgres://localhost/postgres}
    table: orders
    mode: cdc
    # Without it the table gives the columns, which a test cannot ask.
    schema: {id: bigint, customer: text, total: "decimal(10,2)", status: text, items: text}
    metadata: {op: op, lsn: lsn, changed_at: committed_at}

sinks:
  history:
    type: file
    input: orders
    path: out/
    format: parquet
    roll: {interval: 1m, idle: 10s}

tests:
  - name: each change is a row of the history
    given:
      orders: [{id: 1, status: placed, op: insert}, {id: 1, status: shipped, op: update}]
    expect:
      history: [{status: placed, op: insert}, {status: shipped, op: update}]
