# A scale prints lines such as `ST,GS,+  1.250kg` on a serial port. Its stable weights are shown on standard output, and
# sent to a label printer's server over TCP.
#
#   ncat --listen --keep-open --recv-only localhost 9100 &
#   tailrace run pipeline.yaml --set PORT=/dev/ttyUSB0
name: weighing-scale

sources:
  scale:
    type: serial
    port: ${PORT:-/dev/ttyUSB0}
    baud_rate: 9600
    format: {type: regex, pattern: '^(?<status>ST|US),GS,\+ *(?<kg>[0-9.]+)kg$'}
    schema: {status: text, kg: "decimal(6,3)"}

processors:
  weights:
    type: sql
    query: select cast(kg * 1000 as int) as grams from scale where status = 'ST' and kg > 0

sinks:
  screen: {type: stdout, input: weights}
  labels: {type: tcp, input: weights, connect: "${LABELS:-localhost:9100}"}

tests:
  - name: an empty or moving scale gives no weight
    given:
      scale: ["ST,GS,+  0.000kg", "US,GS,+  1.190kg", "ST,GS,+  1.250kg"]
    expect:
      labels: [{grams: 1250}]
