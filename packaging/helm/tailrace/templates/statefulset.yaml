{{- $namesState := include "tailrace.sets" (dict "root" . "key" "state") }}
{{- $isCluster := include "tailrace.sets" (dict "root" . "key" "cluster") }}
{{- if and (gt (int .Values.replicas) 1) (not $isCluster) }}
{{- fail "each replica would do all of the work: add `cluster` to the pipeline, or set replicas to 1" }}
{{- end }}
{{- if and $isCluster (not $namesState) }}
{{- fail "a cluster needs a `state` that all of its instances reach, such as s3://BUCKET/FOLDER" }}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tailrace.metadata" . | nindent 2 }}
spec:
  serviceName: {{ include "tailrace.name" . | quote }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "tailrace.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tailrace.selector" . | nindent 8 }}
      annotations:
        checksum/settings: {{ list .Values.pipeline .Values.files .Values.secrets | toJson | sha256sum | quote }}
        {{- if .Values.metrics.annotations }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.httpPort | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      # Their variables, such as KAFKA_PORT, would fill the pipeline's ${NAME}s.
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- range $key := list "imagePullSecrets" "serviceAccountName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: tailrace
          image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # An instance is named after its host, which is the pod.
          args:
            - run
            - /etc/tailrace/{{ include "tailrace.name" . }}.yaml
            - --http=0.0.0.0:{{ .Values.httpPort }}
            - --log-format=json
            {{- if not $namesState }}
            - --state=/var/lib/tailrace/state
            {{- end }}
            {{- range $flag, $given := dict "--set" .Values.variables "--option" .Values.options }}
            {{- range $name, $value := $given }}
            - {{ $flag }}
            - {{ include "tailrace.assignment" (dict "name" $name "value" $value) }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{ toJson .Values.env }}
          envFrom:
            {{- range concat .Values.existingSecrets (ternary list (list (include "tailrace.name" .)) (empty .Values.secrets)) }}
            - secretRef: {name: {{ quote . }}}
            {{- else }} []
            {{- end }}
          ports:
            - {name: watch, containerPort: {{ .Values.httpPort }}}
          # A restart does not bring a service back, so liveness does not ask about those.
          livenessProbe:
            httpGet: {path: /livez, port: watch}
            failureThreshold: 6
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: watch}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - {name: pipeline, mountPath: /etc/tailrace, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if not $namesState }}
            - {name: state, mountPath: /var/lib/tailrace}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: pipeline, configMap: {name: {{ include "tailrace.name" . | quote }}}}
        - {name: tmp, emptyDir: {}}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  {{- if not $namesState }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ .Values.persistence.size | quote }}}}
  {{- end }}
