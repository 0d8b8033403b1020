# Readings from MQTT become averages by the minute in PostgreSQL, and each hot one an alert in Kafka.
sources:
  messages:
    type: mqtt
    url: ${MQTT_URL:-mqtt://localhost:1883}
    topic: plant/+/climate
    format: {type: json, timestamp_format: epoch_ms}
    schema:
      time: timestamp not null
      air: {celsius: double, humidity: double}
    metadata: {topic: topic}
    event_time: {column: time, max_delay: 5s}

processors:
  readings:
    type: sql
    query: |
      select split_part(topic, '/', 2) as device, time, air.celsius as celsius, air.humidity as humidity
      from messages
  minutes:
    type: sql
    query: |
      select device, window_start as minute, avg(celsius) as celsius, avg(humidity) as humidity, count(*) as readings
      from tumble(readings, time, interval '1 minute')
      group by device, window_start
  hot:
    type: sql
    query: select device, time, celsius from readings where celsius > 60

sinks:
  averages:
    type: postgres
    input: minutes
    url: ${POSTGRES_URL:-postgres://localhost/postgres}
    table: ${TABLE:-climate_by_minute}
    create: true
  alerts:
    type: kafka
    input: hot
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topic: ${TOPIC:-alerts}
    key: device
    create: true

tests:
  - name: a hot reading is an alert, and counts in its minute
    given:
      messages:
        - {topic: plant/oven/climate, time: "2026-03-01T09:00:10Z", air: {celsius: 50, humidity: 10}}
        - {topic: plant/oven/climate, time: "2026-03-01T09:00:40Z", air: {celsius: 70, humidity: 20}}
    expect:
      alerts: [{device: oven, celsius: 70}]
      averages: [{device: oven, celsius: 60, humidity: 15, readings: 2}]
