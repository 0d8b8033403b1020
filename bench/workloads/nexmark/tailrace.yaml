state: ${OUT}/state
components:
  events:
    type: file
    event_time: {column: date_time, max_delay: 4s}
  people:
    use: events
    path: ${DATA}/people/*.jsonl
    schema: {id: bigint, name: text, email: text, city: text, date_time: timestamp, extra: text}
  auctions:
    use: events
    path: ${DATA}/auctions/*.jsonl
    schema: {id: bigint, item: text, initial_bid: bigint, seller: bigint, category: bigint, date_time: timestamp, extra: text}
  bids:
    use: events
    path: ${DATA}/bids/*.jsonl
    schema: {auction: bigint, bidder: bigint, price: bigint, channel: text, date_time: timestamp, extra: text}
sinks:
  out: {type: file, input: result, path: "${OUT}/result/", format: json}
