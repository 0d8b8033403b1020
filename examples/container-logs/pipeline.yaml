# The logs of a Kubernetes node's containers become Parquet, with each stack trace in the row of its message.
# The errors are also printed, as logfmt. It runs until Ctrl-C. The logs beside this file are made up.
#
#   tailrace run pipeline.yaml --set LOGS=/var/log/containers
name: container-logs

sources:
  containers:
    type: file
    path: ${LOGS:-.}/*.log          # Kubernetes names each POD_NAMESPACE_CONTAINER-ID.log
    follow: true
    format: container
    # A record begins with a date, a JSON object or a logfmt key. Any other line continues it.
    multiline: {start: '^(\d{4}-|\{|\w+=)'}
    metadata: {file: path}

processors:
  entries:
    type: sql
    query: |
      select time, cast(time as date) as day,
             regexp_extract(file, '([^/_]+)_[^/_]+_[^/]+$', 1) as pod,
             regexp_extract(file, '[^/_]+_([^/_]+)_[^/]+$', 1) as namespace,
             stream, message
      from containers
  errors:
    type: sql
    query: select time, pod, message from entries where message like '% ERROR %'

sinks:
  lake:
    type: file
    input: entries
    path: out/
    format: parquet
    partition_by: [namespace, day]
    roll: {interval: 1h, idle: 5m}
  screen: {type: stdout, input: errors, format: logfmt}

tests:
  - name: a record gets its pod and namespace from the name of its file
    given:
      containers:
        - {time: 2024-03-04T09:30:00Z, stream: stdout, message: 2024-03-04 INFO started, file: logs/pay-7d9f_shop_app-3f2a.log}
        - {time: 2024-03-04T09:30:01Z, stream: stdout, message: 2024-03-04 ERROR declined, file: logs/pay-7d9f_shop_app-3f2a.log}
    expect:
      lake: [{pod: pay-7d9f, namespace: shop, day: 2024-03-04}, {pod: pay-7d9f, namespace: shop, day: 2024-03-04}]
      screen: [{pod: pay-7d9f, message: 2024-03-04 ERROR declined}]
