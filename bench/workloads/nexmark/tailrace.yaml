state: ${OUT}/state
components:
  events:
    type: file
    event_time: {column: date_time, max_delay: 4s}
  people:
    use: events
    path: ${DATA}/people/*.jsonl
    schema: {id: bigint, name: text, email: text, credit_card: text, city: text, state: text, date_time: timestamp, extra: text}
  auctions:
    use: events
    path: ${DATA}/auctions/*.jsonl
    schema: {id: bigint, item: text, description: text, initial_bid: bigint, reserve: bigint, date_time: timestamp,
             expires: timestamp, seller: bigint, category: bigint, extra: text}
  bids:
    use: events
    path: ${DATA}/bids/*.jsonl
    schema: {auction: bigint, bidder: bigint, price: bigint, channel: text, url: text, date_time: timestamp, extra: text}
  results: {type: file, input: result, path: "${OUT}/result/", format: json}
