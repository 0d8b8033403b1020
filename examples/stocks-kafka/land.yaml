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
