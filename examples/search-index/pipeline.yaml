# Price changes in CSV keep a search index up to date: the last row of each product wins.
#
#   scripts/servers start opensearch
#   tailrace run examples/search-index/pipeline.yaml
#   curl 'localhost:9201/products/_search?q=kettle'
name: search-index

sources:
  changes:
    type: file
    path: changes.csv
    schema:
      sku: text not null
      name: text
      price: decimal(8,2)
      changed_at: timestamp

sinks:
  search:
    type: elasticsearch
    input: changes
    url: ${SEARCH_URL:-http://localhost:9201}
    index: ${INDEX:-products}
    id: sku

tests:
  - name: a change with no sku is not indexed
    given:
      changes: [{sku: K1, price: 19.90}, {price: 5}]
    expect:
      search: [{sku: K1, price: 19.90}]
    dead_letters: 1
