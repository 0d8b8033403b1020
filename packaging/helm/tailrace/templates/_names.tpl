{{/* A pod's labels hold this and 11 characters more, and a label has at most 63. */}}
{{- define "tailrace.name" -}}
{{ .Release.Name | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "tailrace.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tailrace.metadata" -}}
name: {{ include "tailrace.name" . | quote }}
labels:
  {{- include "tailrace.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
