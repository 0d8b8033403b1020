# A report that follows its orders as they are changed and deleted. docs/reports.md explains it. The data is made up.
sources:
  log:
    type: file
    path: orders.jsonl
    schema: {op: text, id: bigint, customer_id: bigint, total: "decimal(10,2)", status: text}
tables:
  customers: {type: file, path: customers.csv}
processors:
  orders: {type: upsert, input: log, key: id, op: op}
  revenue:
    type: sql
    query: |
      select c.country, count(*) as orders, sum(o.total) as total
      from orders o join customers c on o.customer_id = c.id
      where o.status <> 'cancelled'
      group by c.country
      order by total desc
sinks:
  report: {type: file, input: revenue, path: out/revenue.csv}
  history: {type: file, input: revenue, path: out/history.jsonl, changelog: true}
tests:
  - name: a cancelled order and a deleted one leave the revenue
    given:
      customers: [{id: 1, country: DE}, {id: 2, country: FR}, {id: 3, country: DE}]
      log:
        - {op: insert, id: 1, customer_id: 1, total: 40, status: paid}
        - {op: insert, id: 2, customer_id: 2, total: 25, status: paid}
        - {op: insert, id: 3, customer_id: 3, total: 10, status: paid}
        - {$wait: 5s}
        - {op: update, id: 1, customer_id: 1, total: 40, status: cancelled}
        - {op: delete, id: 2}
    expect:
      report: [{country: DE, orders: 1, total: 10}]
