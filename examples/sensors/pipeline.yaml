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
    url: ${POSTGRES_URL}
    table: ${TABLE:-climate_by_minute}
    create: true
  alerts:
    type: kafka
    input: hot
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topic: ${TOPIC:-alerts}
    key: device
    create: true
