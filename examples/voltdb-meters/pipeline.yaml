# Readings are priced by a tariff that VoltDB holds, and each meter's last one is kept there.
# The readings are made up, and one is of an unknown meter: it is kept as a dead letter.
# First:  sqlcmd < schema.sql && sqlcmd < meters.sql
name: voltdb-meters

components:
  database:
    type: voltdb
    servers: ${VOLTDB_SERVERS:-localhost}
    username: ${VOLTDB_USER:-}
    password: ${VOLTDB_PASSWORD:-}

sources:
  readings:
    type: file
    path: readings.csv
    schema: {meter_id: bigint, read_at: timestamp, kwh: "decimal(9,3)"}

tables:
  tariffs:
    use: database
    procedure: TariffOf
    key: meter_id
    schema: {meter_id: bigint, tariff: "decimal(6,4)"}
    refresh: 5m

processors:
  priced:
    type: sql
    query: |
      select meter_id, read_at, kwh, kwh * tariff as cost
      from readings left join tariffs using (meter_id)

sinks:
  latest:
    use: database
    input: priced
    table: latest
    mode: upsert

tests:
  - name: a reading costs its energy times its meter's tariff
    given:
      readings: [{meter_id: 1, read_at: "2026-03-01T09:00:00Z", kwh: 1.5}]
      tariffs: [{meter_id: 1, tariff: 0.28}, {meter_id: 2, tariff: 0.22}]
    expect:
      latest: [{meter_id: 1, cost: 0.42}]
