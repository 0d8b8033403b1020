# cargo run -- run pipeline.yaml             draws five bars
# UP_TO=7 cargo run -- run pipeline.yaml     goes on with the sixth
sources:
  numbers: {type: squares, up_to: "${UP_TO:-5}"}
sinks:
  chart: {type: bars, input: numbers}
tests:
  - name: a bar that fails is tried again
    given: {numbers: [{square: 1}, {square: 4}]}
    fail: {chart: 2}
    expect: {chart: [{square: 1}, {square: 4}]}
