# Runs `df`, and sends how full the disk is to StatsD over UDP. The run ends when `df` does, so start it from cron.
#
#   tailrace run pipeline.yaml --set DISK=/var/lib
name: disk-metrics

sources:
  df:
    type: exec
    command: [df, -P, "${DISK:-.}"]
    format: text

processors:
  gauges:
    type: sql
    query: |
      select 'disk.used_percent:' || regexp_extract(line, ' (\d+)% ', 1) || '|g' as line
      from df
      where line ~ ' \d+% '

sinks:
  statsd: {type: udp, input: gauges, connect: "${STATSD:-localhost:8125}", format: text}

tests:
  - name: the heading is skipped, and the disk's line becomes a gauge
    given:
      df:
        - "Filesystem 1024-blocks     Used Available Capacity Mounted on"
        - "/dev/sda1    102400000 43008000  59392000      42% /"
    expect:
      statsd: [{line: "disk.used_percent:42|g"}]
