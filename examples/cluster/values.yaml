# helm install views packaging/helm/tailrace --values examples/cluster/values.yaml --set-file pipeline=examples/cluster/pipeline.yaml
replicas: 2
variables:
  STATE: s3://lake/state/views
  KAFKA_BROKERS: kafka:9092
options:
  checkpoint.interval: 2s
  sources.views.max_rate: 1000000
# It holds AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
existingSecrets: [lake-keys]
resources:
  requests: {cpu: 2, memory: 1Gi}
  limits: {memory: 2Gi}
