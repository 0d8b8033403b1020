# Loads orders into SQLite, which has no connector, through a short program. The data is made up.
#
#   tailrace run pipeline.yaml
#   sqlite3 out/orders.db 'select * from orders'
name: sqlite-load

sources:
  orders:
    type: file
    path: orders.csv
    schema: {id: bigint not null, status: text}

sinks:
  # The rows of a commit count as written once the program has exited 0. A crash may repeat them, so it upserts.
  database: {type: exec, input: orders, child: per_commit, command: [python3, load.py, out/orders.db]}

tests:
  - name: an order with no id does not reach the program
    given:
      orders: [{id: 1, status: placed}, {status: placed}]
    expect:
      database: [{id: 1, status: placed}]
    dead_letters: 1
