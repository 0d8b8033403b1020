{{- define "tailrace.pipeline" -}}
{{- if not .Values.pipeline }}{{ fail "there is no pipeline: pass --set-file pipeline=FILE" }}{{ end -}}
{{ if kindIs "string" .Values.pipeline }}{{ .Values.pipeline }}{{ else }}{{ toYaml .Values.pipeline }}{{ end }}
{{- end }}

{{/*
Not empty if the pipeline or `options` has the top-level key `.key`. The text is searched, since a pipeline with
${NAME} in a flow map is not yet YAML.
*/}}
{{- define "tailrace.sets" -}}
{{- if regexMatch (printf "(?m)^[\"']?%s[\"']? *:" .key) (include "tailrace.pipeline" .root) }}yes{{ end }}
{{- range $path, $_ := .root.Values.options }}{{ if eq (first (splitList "." $path)) $.key }}yes{{ end }}{{ end }}
{{- end }}

{{/* NAME=VALUE as an argument. Helm would write 1000000 as 1e+06, and Kubernetes would expand $(NAME). */}}
{{- define "tailrace.assignment" -}}
{{- $text := ternary .value (toJson .value) (kindIs "string" .value) -}}
{{ printf "%s=%s" .name $text | replace "$" "$$" | quote }}
{{- end }}
