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
