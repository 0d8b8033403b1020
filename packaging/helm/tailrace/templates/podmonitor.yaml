{{- if .Values.metrics.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "tailrace.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "tailrace.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: watch, path: /metrics}
{{- end }}
