# A web server's access log, followed through rotation, becomes Parquet with a folder for each hour.
# It runs until Ctrl-C. The requests are made up, and one line is no request: it is kept as a dead letter.
#
#   tailrace run pipeline.yaml --set LOG=/var/log/nginx/access.log
name: web-log

sources:
  requests:
    type: file
    path: ${LOG:-access.log}*      # with the * for access.log.1 and access.log.2.gz
    follow: true
    format: {type: regex, preset: combined}

processors:
  hourly:
    type: sql
    query: |
      select time, client, method, path, status, bytes, referrer, user_agent,
             cast(time as date) as day, extract(hour from time) as hour
      from requests

sinks:
  lake:
    type: file
    input: hourly
    path: out/
    format: parquet
    partition_by: [day, hour]
    roll: {interval: 1h, idle: 5m}

tests:
  - name: a request gets its day and hour in UTC
    given:
      requests: ['192.0.2.14 - - [14/Mar/2024:00:30:00 +0100] "GET / HTTP/1.1" 200 5120 "-" "curl/8.5.0"']
    expect:
      lake: [{path: /, status: 200, day: 2024-03-13, hour: 23}]
