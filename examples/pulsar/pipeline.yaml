# The large payments of one Pulsar topic go to another, with their keys.
# First:  pulsar-client produce payments --key ann --separator ';' --messages '{"id": 1, "amount": 1200}'
name: large-payments

components:
  pulsar:
    type: pulsar
    url: ${PULSAR_URL:-pulsar://localhost:6650}
    token: ${PULSAR_TOKEN:-}

sources:
  payments:
    use: pulsar
    topic: ${PAYMENTS:-payments}
    schema: {id: bigint, amount: "decimal(12,2)"}
    metadata: {account: key}

processors:
  large:
    type: sql
    query: select id, account, amount from payments where amount >= 1000

sinks:
  review:
    use: pulsar
    input: large
    topic: ${REVIEW:-large-payments}
    create: true
    key: account

tests:
  - name: only a payment of 1,000 or more is passed on
    given:
      payments: [{id: 1, account: ann, amount: 1200}, {id: 2, account: bob, amount: 999.99}]
    expect:
      review: [{id: 1, account: ann, amount: 1200}]
