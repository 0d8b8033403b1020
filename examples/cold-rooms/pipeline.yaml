# Readings from three cold rooms become figures for each minute, alerts, and the stretches in which a sensor was heard.
# The readings are made up. One comes two minutes late, and is kept as a dead letter by each query that it misses.
name: cold-rooms

sources:
  readings:
    type: file
    path: readings.jsonl
    schema: {sensor: text, at: timestamp, celsius: double}
    event_time: {column: at, max_delay: 10s}

tables:
  sensors:
    type: file
    path: sensors.csv
    schema: {sensor: text, place: text, limit_celsius: double}

processors:
  minutes:
    type: sql
    query: |
      select place, limit_celsius, window_start as minute,
             count(*) as readings, round(avg(celsius), 1) as mean, max(celsius) as peak
      from tumble(readings, at, interval '1 minute') join sensors using (sensor)
      group by place, limit_celsius, window_start

  too_warm:
    type: sql
    query: select place, minute, mean from minutes where mean > limit_celsius

  heard:
    type: sql
    query: |
      select sensor, window_start as since, max(at) as until
      from session(readings, at, interval '45 seconds')
      group by sensor, window_start

sinks:
  figures: {type: file, input: minutes, path: out/minutes.csv}
  alerts: {type: file, input: too_warm, path: out/alerts.jsonl}
  stretches: {type: file, input: heard, path: out/heard.jsonl}

tests:
  - name: a minute that is too warm on average is an alert
    given:
      sensors: [{sensor: s1, place: dairy, limit_celsius: 6}]
      readings:
        - {sensor: s1, at: "2026-03-01T09:00:10Z", celsius: 3}
        - {sensor: s1, at: "2026-03-01T09:00:40Z", celsius: 8}
        - {sensor: s1, at: "2026-03-01T09:01:10Z", celsius: 7}
    expect:
      alerts: [{place: dairy, minute: "2026-03-01T09:01:00Z", mean: 7}]
      stretches: [{since: "2026-03-01T09:00:10Z", until: "2026-03-01T09:01:10Z"}]
