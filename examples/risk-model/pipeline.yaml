# A scikit-learn pipeline and a LightGBM model score each order. `age` is that of the customer's account, in days.
# The orders are made up, and so are those that train.py made the models from.
# First:  pip install onnxruntime
name: risk-model

functions:
  risk: {type: onnx, path: risk.onnx}
  tier: {type: onnx, path: tier.onnx, output: label}

sources:
  orders:
    type: file
    path: orders.jsonl
    schema: {id: bigint, country: text, amount: double, age: bigint}

processors:
  scored:
    type: sql
    query: |
      select id, score.output_label as verdict, score.output_probability['fraud'] as fraud, tier(amount, age) as tier
      from (select *, risk(country, amount, age) as score from orders)

sinks:
  out: {type: file, input: scored, path: out/scored.jsonl}

tests:
  - name: a large order from a new account is suspect, and one with no age has no score
    given:
      orders:
        - {id: 1, country: DE, amount: 35.5, age: 20}
        - {id: 2, country: US, amount: 1450, age: 2}
        - {id: 3, country: US, amount: 310}
    expect:
      out: [{id: 1, verdict: ok, tier: 0}, {id: 2, verdict: fraud, tier: 2}, {id: 3, verdict: null, tier: null}]
