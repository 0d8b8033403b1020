apiVersion: v1
kind: Service
metadata:
  {{- include "tailrace.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # An instance that is not ready is the one to look at.
  publishNotReadyAddresses: true
  selector:
    {{- include "tailrace.selector" . | nindent 4 }}
  ports:
    - {name: watch, port: {{ .Values.httpPort }}}
{{- with .Values.service.ports }}
---
apiVersion: v1
kind: Service
metadata:
  {{- set (include "tailrace.metadata" $ | fromYaml) "name" (printf "%s-input" (include "tailrace.name" $)) | toYaml | nindent 2 }}
spec:
  type: {{ $.Values.service.type }}
  selector:
    {{- include "tailrace.selector" $ | nindent 4 }}
  ports:
    {{- toYaml . | nindent 4 }}
{{- end }}
