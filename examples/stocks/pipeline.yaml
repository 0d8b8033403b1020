# Daily quotes in CSV become a Parquet table with a folder for each year.
# The quotes are made up, and one has no closing price: it is kept as a dead letter.
name: stocks

sources:
  quotes:
    type: file
    path: quotes.csv
    schema:
      date: date
      symbol: text
      open: decimal(10,2)
      high: decimal(10,2)
      low: decimal(10,2)
      close: decimal(10,2)
      volume: bigint

processors:
  enriched:
    type: sql
    query: |
      select *, close - open as change, extract(year from date) as year
      from quotes

sinks:
  lake:
    type: file
    input: enriched
    path: out/
    format: parquet
    partition_by: [year]

tests:
  - name: a quote gets its change and its year
    given:
      quotes: [{date: 2023-12-29, open: 39.58, close: 40.64}, {date: 2024-01-02, open: 40.64, close: 39.53}]
    expect:
      lake: [{year: 2023, change: 1.06}, {year: 2024, change: -1.11}]

  - name: a quote with no closing price fails alone
    given:
      quotes: ["2024-01-02,DYNE,12.10,12.40,11.95,halted,0", "2024-01-02,CRUX,7.04,7.12,6.99,7.06,525400"]
    expect:
      lake: [{symbol: CRUX}]
    dead_letters: 1
