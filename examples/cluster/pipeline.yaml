# Counts page views a minute. Start it as often as you like, each time with another `--instance`.
state: ${STATE:-.tailrace/shared}
cluster:
  brokers: ${KAFKA_BROKERS:-localhost:9092}
  shards: 4
sources:
  views:
    type: kafka
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topic: views
    schema: {page: text, at: timestamp}
    event_time: {column: at, max_delay: 5s}
processors:
  counts:
    type: sql
    query: |
      select page, window_start as minute, count(*) as views
      from tumble(views, at, interval '1 minute')
      group by page, window_start
sinks:
  out:
    type: kafka
    input: counts
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topic: views-per-minute
    create: true
    key: page

tests:
  - name: views are counted for each page and minute
    given:
      views:
        - {page: /, at: "2026-03-01T09:00:10Z"}
        - {page: /, at: "2026-03-01T09:00:50Z"}
        - {page: /, at: "2026-03-01T09:01:00Z"}
    expect:
      out: [{minute: "2026-03-01T09:00:00Z", views: 2}, {minute: "2026-03-01T09:01:00Z", views: 1}]
