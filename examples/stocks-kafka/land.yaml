# The topic becomes a Hive table with a partition for each day. Messages of either version are read as `schema`.
sources:
  quotes:
    type: kafka
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topic: ${TOPIC:-stocks}
    until: end
    format: {type: avro, schemas: [stock-v1.avsc, stock-v2.avsc]}
    schema: stock-v${VERSION:-1}.avsc

sinks:
  table:
    type: hive
    input: quotes
    metastore: ${HIVE_METASTORE:-thrift://localhost:9083}
    table: default.${TABLE:-stocks}
    path: out/stocks/
    partition_by: [day]

tests:
  - name: a message that is no Avro fails alone
    given:
      quotes: [{day: 2024-03-04, symbol: ACME, open: 41.2, close: 40.76, volume: 267100}, "ACME 41.2"]
    expect:
      table: [{day: 2024-03-04, symbol: ACME}]
    dead_letters: 1
