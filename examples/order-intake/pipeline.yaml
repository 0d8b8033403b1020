# Takes orders by HTTP, drops those that a client sent twice, and adds each one's customer from PostgreSQL and its price
# from MySQL. The client gets its 200 once the order is safely in out/orders.jsonl. The data is made up.
#
#   psql "$POSTGRES_URL" -f customers.sql
#   mysql test < products.sql
#   tailrace run pipeline.yaml
#   curl -d '{"id": 1, "customer_id": 2, "sku": "kettle", "qty": 2}' localhost:8080/orders
name: order-intake

sources:
  posted:
    type: http
    listen: ${LISTEN:-8080}
    path: /orders
    schema: {id: bigint not null, customer_id: bigint, sku: text, qty: int}

tables:
  customers:
    type: postgres
    url: ${POSTGRES_URL:-postgres://localhost/postgres}
    table: customers
    schema: {id: bigint, name: text}
    load: by_key       # there are many, so ask only for those who order
  products:
    type: mysql
    url: ${MYSQL_URL:-mysql://localhost/test}
    table: products
    schema: {sku: text, price: "decimal(8,2)"}

processors:
  orders: {type: dedupe, input: posted, key: id, within: 1d}
  priced:
    type: sql
    query: |
      select o.id, c.name as customer, o.sku, o.qty * p.price as total
      from orders o
      left join customers c on o.customer_id = c.id
      left join products p on o.sku = p.sku

sinks:
  out: {type: file, input: priced, path: out/orders.jsonl}

tests:
  - name: an order that is posted twice is priced once
    given:
      customers: [{id: 2, name: Grace}]
      products: [{sku: kettle, price: 19.90}]
      posted: [{id: 1, customer_id: 2, sku: kettle, qty: 2}, {id: 1, customer_id: 2, sku: kettle, qty: 2}]
    expect:
      out: [{id: 1, customer: Grace, total: 39.80}]
