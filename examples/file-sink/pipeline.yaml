sources:
  numbers: {type: generate, count: 200000}
sinks:
  files:
    type: worker_files
    input: numbers
    folder: out
    prefix: ${PREFIX:-numbers}
    format: {type: pairs, separator: ", "}
tests:
  - name: a row that fails on every try is a dead letter, and the next is written
    given: {numbers: [{n: 0, time: 2024-03-04T09:00:00Z}, {$wait: 10s}, {n: 1, time: 2024-03-04T09:00:10Z}]}
    fail: {files: 4}
    expect: {files: [{n: 1}]}
    dead_letters: 1
