create table results
with ('connector' = 'filesystem', 'path' = '${OUT}/result', 'format' = 'debezium-json',
      'debezium-json.timestamp-format.standard' = 'ISO-8601') as
