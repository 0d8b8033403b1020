# Who sells in one category in three states.
include: [../tailrace.yaml]
sources:
  people: {use: people}
  auctions: {use: auctions}
processors:
  result:
    type: sql
    query: |
      select p.name, p.city, p.state, a.id
      from auctions a join people p on a.seller = p.id
      where a.category = 10 and p.state in ('OR', 'ID', 'CA')
sinks:
  out: {use: results, changelog: true}
