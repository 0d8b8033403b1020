# Applications send JSON events over TCP or UDP, and all but the debug ones go on to a syslog server.
#
#   tailrace run pipeline.yaml --set SYSLOG_ADDRESS=logs.example.com:514
#   echo '{"app": "shop", "level": "error", "message": "payment refused"}' | ncat localhost 5170
name: syslog-relay

components:
  events:
    schema: {app: text, level: text, message: text}

sources:
  connections: {use: events, type: tcp, listen: "${TCP:-5170}"}
  datagrams: {use: events, type: udp, listen: "${UDP:-5170}"}

processors:
  important:
    type: sql
    query: |
      select * from (select * from connections union all select * from datagrams)
      where level is distinct from 'debug'

sinks:
  server:
    type: syslog
    input: important
    connect: ${SYSLOG_ADDRESS:-localhost:514}
    facility: local0
    columns: {app_name: app, severity: level, message: message}

tests:
  - name: debug events are dropped, and those with no level are kept
    given:
      connections: [{app: shop, level: error, message: payment refused}, {app: shop, level: debug, message: cache hit}]
      datagrams: [{app: cron, message: backup done}]
    expect:
      server: [{app: shop, message: payment refused}, {app: cron, message: backup done}]
