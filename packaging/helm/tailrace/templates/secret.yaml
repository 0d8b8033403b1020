{{- if .Values.secrets }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "tailrace.metadata" . | nindent 2 }}
data:
  {{- range $name, $value := .Values.secrets }}
  {{ $name | quote }}: {{ ternary $value (toJson $value) (kindIs "string" $value) | b64enc | quote }}
  {{- end }}
{{- end }}
