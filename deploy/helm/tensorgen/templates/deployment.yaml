{{- if and .Values.tls.clientCaSecretName (not .Values.tls.secretName) }}
{{- fail "tls.clientCaSecretName needs tls.secretName" }}
{{- end }}
{{- $secrets := dict }}
{{- range $name, $secret := dict "tls" .Values.tls.secretName "client-ca" .Values.tls.clientCaSecretName "tokens" .Values.tokens.secretName }}
{{- if $secret }}{{ $_ := set $secrets $name $secret }}{{ end }}
{{- end }}
{{- $resources := deepCopy .Values.resources }}
{{- if .Values.gpu.enabled }}
{{- $resources = merge (dict "limits" (dict .Values.gpu.resource .Values.gpu.count)) $resources }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tensorgen.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  # An old pod leaves only once a new one is ready.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "tensorgen.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "tensorgen.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (deepCopy (.Values.podAnnotations | default dict)) (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9090") | toYaml | nindent 8 }}
    spec:
      {{- with include "tensorgen.serviceAccount" . }}
      serviceAccountName: {{ . | quote }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.preStopSeconds .Values.graceSeconds 5 }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tensorgen
          image: {{ include "tensorgen.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --grace={{ .Values.graceSeconds }}
            - --processes={{ .Values.processes }}
            - --max-queue={{ .Values.maxQueue }}
            - --max-connection-age={{ .Values.maxConnectionAgeSeconds }}
            {{- if .Values.http.enabled }}
            - --http-listen=:8080
            {{- end }}
            {{- with .Values.http.corsOrigins }}
            - {{ printf "--cors-origins=%s" (join "," .) | quote }}
            {{- end }}
            {{- if .Values.gpu.enabled }}
            - --device=cuda
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/tensorgen/tls/tls.crt
            - --tls-key=/etc/tensorgen/tls/tls.key
            {{- end }}
            {{- if .Values.tls.clientCaSecretName }}
            - --tls-client-ca=/etc/tensorgen/client-ca/ca.crt
            {{- end }}
            {{- if .Values.tokens.secretName }}
            - --token-file=/etc/tensorgen/tokens/{{ .Values.tokens.key }}
            {{- end }}
            {{- range $flag, $value := .Values.settings }}
            - {{ printf "--%s=%v" $flag $value | quote }}
            {{- end }}
          {{- range $key := list "env" "envFrom" }}
          {{- with index $.Values $key }}
          {{ $key }}:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            {{- if .Values.http.enabled }}
            - {name: http, containerPort: 8080}
            {{- end }}
            - {name: metrics, containerPort: 9090}
          lifecycle:
            preStop:
              exec: {command: [sleep, {{ .Values.preStopSeconds | toString | quote }}]}
          startupProbe:
            {{- include "tensorgen.probe" (list .Values "") | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            {{- include "tensorgen.probe" (list .Values "") | nindent 12 }}
            periodSeconds: 5
          livenessProbe:
            {{- include "tensorgen.probe" (list .Values (.Values.gpu.enabled | ternary "tensorgen.device.cuda:0" "")) | nindent 12 }}
            periodSeconds: 10
            # A failed device is tested again every 8 s, and a transient fault should not cause a restart.
            failureThreshold: 6
          resources:
            {{- toYaml $resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range $name, $_ := $secrets }}
            - {name: {{ $name }}, mountPath: /etc/tensorgen/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
        {{- range $name, $secret := $secrets }}
        - {name: {{ $name }}, secret: {secretName: {{ $secret | quote }}, defaultMode: 288}}
        {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        {{- $ownPods := dict "matchLabels" (include "tensorgen.selector" $ | fromYaml) }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $ownPods) | toJson }}
        {{- end }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" }}
      {{- with index $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
