# The image that the project's Dockerfile builds. Push it to a registry that the nodes reach.
image:
  repository: tailrace
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one needs `cluster` in the pipeline.
replicas: 1

# The pipeline, as a map or as text: --set-file pipeline=orders.yaml
pipeline:
# Files beside it, by name, such as an .avsc or an include.
files: {}
# Values for its ${NAME}s.
variables: {}
# Any option by its path, as `--option` takes it: {checkpoint.interval: 5s}
options: {}
extraArgs: []

# Environment variables that are kept in a Secret. The pipeline reads them as ${NAME}.
secrets: {}
# Secrets of your own, each of whose keys becomes an environment variable.
existingSecrets: []
env: []

# A volume for each instance, which holds the state of a pipeline that names none.
persistence:
  size: 10Gi
  storageClassName: ""
# For a shared folder, certificates or output.
extraVolumes: []
extraVolumeMounts: []

# Metrics, probes and the live page.
httpPort: 9464
metrics:
  # The prometheus.io annotations.
  annotations: true
  # For the Prometheus Operator.
  podMonitor: false
# A Service for the pipeline's listening sources: [{name: events, port: 8080, protocol: TCP}]
service:
  type: ClusterIP
  ports: []

# A clean stop takes up to 10 seconds more than the longest `commit_timeout`, and 10 to close.
terminationGracePeriodSeconds: 60
resources: {}
serviceAccountName: ""
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
nodeSelector: {}
tolerations: []
affinity: {}
