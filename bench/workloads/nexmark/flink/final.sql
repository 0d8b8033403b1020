create table results
with ('connector' = 'filesystem', 'path' = '${OUT}/result', 'format' = 'json',
      'json.timestamp-format.standard' = 'ISO-8601') as
