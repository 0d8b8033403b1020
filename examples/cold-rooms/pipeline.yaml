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
