# What the manual's fragments may name without defining it. `blocks.rs` says how they are completed.
components:
  broker: {type: kafka, brokers: "localhost:9092"}
sources:
  shop: {type: postgres, url: "postgres://localhost/shop", mode: cdc, tables: [public.*]}
  views:
    type: kafka
    brokers: localhost:9092
    topic: views
    schema: {user_id: bigint, page: text, seen_at: timestamp}
    event_time: {column: seen_at, max_delay: 5s}
  clicks:
    type: file
    path: clicks.jsonl
    schema: {id: bigint, user_id: bigint, button: text, clicked_at: timestamp}
    event_time: {column: clicked_at, max_delay: 5s}
  events:
    type: file
    path: events.jsonl
    schema: {id: bigint, kind: text, doc: json, created_at: timestamp}
  logins:
    type: file
    path: logins.jsonl
    schema: {user_id: bigint, user: text, ok: boolean, level: text, text: text, at: timestamp, ts: timestamp}
    event_time: {column: ts, max_delay: 5s}
  orders:
    type: file
    path: orders.jsonl
    schema:
      id: bigint
      order_id: bigint
      customer_id: bigint
      shop_id: bigint
      shop: text
      name: text
      email: text
      country: text
      status: text
      sku: text
      currency: text
      qty: int
      price: decimal(10,2)
      total: decimal(10,2)
      day: date
      placed_at: timestamp
      shipped_at: timestamp
      doc: json
    event_time: {column: placed_at, max_delay: 5s}
  payments:
    type: file
    path: payments.jsonl
    schema: {payment_id: bigint, amount: double, ts: timestamp}
    event_time: {column: ts, max_delay: 5s}
  quotes:
    type: file
    path: quotes.jsonl
    schema: {symbol: text, day: date, year: int, close: double}
  rates:
    type: file
    path: rates.jsonl
    schema: {currency: text, rate: double, valid_from: timestamp}
    event_time: {column: valid_from, max_delay: 5s}
  readings:
    type: file
    path: readings.jsonl
    schema: {sensor: text, celsius: double, ts: timestamp}
    event_time: {column: ts, max_delay: 5s}
  shipments:
    type: file
    path: shipments.jsonl
    schema: {order_id: bigint, carrier: text, shipped_at: timestamp}
    event_time: {column: shipped_at, max_delay: 5s}
  totals:
    type: file
    path: sums.jsonl
    schema: {shop: text, total: double}
tables:
  customers: {type: file, path: customers.csv, schema: {id: bigint, name: text, country: text}}
  shops: {type: file, path: shops.csv, schema: {shop_id: bigint, region: text}}
