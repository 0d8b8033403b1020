# Quotes in CSV are published to Kafka as Avro. Each message begins with the fingerprint of its schema.
sources:
  quotes:
    type: file
    path: quotes-v${VERSION:-1}.csv
    schema: stock-v${VERSION:-1}.avsc

sinks:
  topic:
    type: kafka
    input: quotes
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topic: ${TOPIC:-stocks}
    create: true
    key: symbol
    format:
      type: avro
      schemas: stock-v${VERSION:-1}.avsc

tests:
  - name: a quote with no volume is not published
    given:
      quotes: ["2024-03-04,ACME,41.20,40.76,267100", "2024-03-04,BOLT,118.50,117.75,"]
    expect:
      topic: [{symbol: ACME, volume: 267100}]
    dead_letters: 1
