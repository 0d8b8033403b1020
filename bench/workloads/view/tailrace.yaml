# A log of changes to orders, joined with their customers and grouped. The file holds the current result.
name: view
state: ${OUT}/state
sources:
  changes:
    type: file
    path: ${DATA}/changes/log.jsonl
    schema: {op: text, order_id: bigint, customer_id: bigint, cents: bigint, status: text}
  people:
    type: file
    path: ${DATA}/customers/all.jsonl
    schema: {customer_id: bigint, country: text}
processors:
  orders: {type: upsert, input: changes, key: order_id, op: op}
  customers: {type: upsert, input: people, key: customer_id}
  view:
    type: sql
    query: |
      select country, status, count(*) as orders, sum(cents) as cents, max(cents) as high
      from orders join customers using (customer_id) group by country, status
sinks:
  out:
    type: file
    input: view
    path: ${OUT}/result/view.jsonl
