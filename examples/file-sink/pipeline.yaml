sources:
  numbers: {type: generate, count: 200000}
sinks:
  files:
    type: worker_files
    input: numbers
    folder: out
    prefix: ${PREFIX:-numbers}
    format: {type: pairs, separator: ", "}
