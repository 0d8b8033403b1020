# Alerts when a sensor stays too hot for five minutes, or is silent for five. Each alert goes to a webhook and to MQTT.
# docs/sensor-alerts.md explains the queries.
#
#   tailrace run pipeline.yaml --set WEBHOOK=https://example.com/hooks/plant
#   mosquitto_pub -q 1 -t plant/readings -m "{\"sensor\": \"kiln\", \"ts\": \"$(date -Is)\", \"celsius\": 85}"
#   mosquitto_sub -t 'alerts/#'
#
# readings.jsonl has made-up readings from the past. To publish those, run with
# `--option sources.readings.event_time.on_idle=hold`, or they may be late.
name: sensor-alerts

components:
  broker: {type: mqtt, url: "${MQTT_URL:-mqtt://localhost:1883}"}

sources:
  readings:
    use: broker
    topic: plant/readings
    schema: {sensor: text not null, ts: timestamp, celsius: double}
    # `advance` lets time pass when every sensor is silent.
    event_time: {column: ts, max_delay: 10s, on_idle: advance}

processors:
  too_hot:
    type: sql
    query: |
      select sensor, 'too hot' as alert, since
      from readings match_recognize (
        partition by sensor order by ts
        measures first(ts) as since
        after match skip past last row
        pattern (hot+? still_hot)
        define hot as celsius > 80,
               still_hot as celsius > 80 and ts >= first(ts) + interval '5 minutes')
  silent:
    type: sql
    query: |
      select sensor, 'silent' as alert, max(ts) as since
      from session(readings, ts, interval '5 minutes')
      group by sensor, window_end
  alerts:
    type: sql
    query: |
      select *, 'alerts/' || sensor as topic
      from (select * from too_hot union all select * from silent)

sinks:
  webhook: {type: http, input: alerts, url: "${WEBHOOK:-http://localhost:8080/alerts}", batch: 1}
  panel: {use: broker, input: alerts, topic_column: topic}

tests:
  # The end of a test's input is a silence too, so each sensor's last reading gives an alert.
  - name: five hot minutes are an alert, and a cool reading between them is none
    given:
      readings:
        - {sensor: kiln, ts: "2024-03-04T09:00:00Z", celsius: 85}
        - {sensor: oven, ts: "2024-03-04T09:00:00Z", celsius: 85}
        - {sensor: kiln, ts: "2024-03-04T09:03:00Z", celsius: 90}
        - {sensor: oven, ts: "2024-03-04T09:03:00Z", celsius: 70}
        - {sensor: kiln, ts: "2024-03-04T09:05:00Z", celsius: 88}
        - {sensor: oven, ts: "2024-03-04T09:05:00Z", celsius: 85}
    expect:
      webhook:
        - {sensor: kiln, alert: too hot, since: "2024-03-04T09:00:00Z"}
        - {sensor: kiln, alert: silent, since: "2024-03-04T09:05:00Z"}
        - {sensor: oven, alert: silent, since: "2024-03-04T09:05:00Z"}
