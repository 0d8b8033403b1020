# Copies every table of a PostgreSQL database, through its migrations, and keeps a report over two of them up to date.
#
#   psql "$SHOP" -f shop.sql
#   tailrace run pipeline.yaml --set SHOP="$SHOP" --set REPORTS="$REPORTS"
#
# `tailrace test pipeline.yaml` needs no server. `tailrace retire` drops the replication slot when you are done.
sources:
  shop: {type: postgres, url: "${SHOP:-postgres://localhost/shop}", mode: cdc, tables: [public.*]}
processors:
  revenue:
    type: sql
    query: |
      select c.country, sum(o.total) as total
      from shop.orders o join shop.customers c on o.customer_id = c.id
      where o.status <> 'cancelled' group by c.country
sinks:
  copy: {type: postgres, input: shop, url: "${REPORTS:-postgres://localhost/reports}", table: "copy.{table}", create: true}
  report: {type: postgres, input: revenue, url: "${REPORTS:-postgres://localhost/reports}", table: copy.revenue, create: true}
tests:
  - name: a cancelled or deleted order counts in nothing
    given:
      shop.customers: [{id: 1, country: DE}, {id: 2, country: FR}]
      shop.orders:
        - {id: 1, customer_id: 1, total: 20, status: placed}
        - {id: 2, customer_id: 1, total: 35, status: placed}
        - {id: 3, customer_id: 2, total: 12, status: placed}
        - {id: 3, customer_id: 2, total: 12, status: cancelled}
        - {$delete: {id: 2}}
    expect:
      report: [{country: DE, total: 20}]
