# Checks JSON records on standard input against a schema and a rule, and writes nothing. Each bad record is printed to
# standard error with its line and its reason, and the closing summary counts them. The data is made up.
#
#   tailrace run pipeline.yaml < orders.jsonl
name: validate

sources:
  orders:
    type: stdin
    schema: {id: bigint not null, total: "decimal(10,2)", placed_at: timestamp not null}

processors:
  checked:
    type: sql
    # Select every column, since a source does not decode those that no step reads.
    query: select * from orders where case when total < 0 then error('the total is negative') else true end

sinks:
  valid: {type: blackhole, input: checked}

tests:
  - name: a negative total and a missing time each fail
    given:
      orders:
        - {id: 1, total: 5, placed_at: "2024-03-04T09:00:00Z"}
        - {id: 2, total: -5, placed_at: "2024-03-04T09:00:00Z"}
        - {id: 3, total: 5}
    expect:
      valid: [{id: 1}]
    dead_letters: 2
