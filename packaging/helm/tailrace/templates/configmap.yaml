apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tailrace.metadata" . | nindent 2 }}
data:
  {{- dict (printf "%s.yaml" (include "tailrace.name" .)) (include "tailrace.pipeline" .) | toYaml | nindent 2 }}
  {{- with .Values.files }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
