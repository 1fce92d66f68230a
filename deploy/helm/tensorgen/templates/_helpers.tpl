{{- define "tensorgen.name" -}}
{{- (contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name)) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "tensorgen.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end -}}

{{- define "tensorgen.labels" -}}
{{ include "tensorgen.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "tensorgen.metadata" -}}
name: {{ include "tensorgen.name" . }}
labels:
  {{- include "tensorgen.labels" . | nindent 2 }}
{{- end -}}

{{- define "tensorgen.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "tensorgen.name" .) "") -}}
{{- end -}}

{{/* Helm reads every number of a values file as a float, and would print 20270101 as 2.0270101e+07. */}}
{{- define "tensorgen.image" -}}
{{- $tag := .Values.image.tag -}}
{{- if kindIs "float64" $tag }}{{ $tag = printf "%.0f" $tag }}{{ end -}}
{{- $default := printf "%s%s" .Chart.AppVersion (.Values.gpu.enabled | ternary "-cuda" "") -}}
{{- .Values.image.repository -}}
{{- with .Values.image.digest }}@{{ . }}{{ else }}:{{ $tag | default $default }}{{ end -}}
{{- end -}}

{{- define "tensorgen.servicePorts" -}}
- {name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc}
{{- if .Values.http.enabled }}
- {name: http, port: 8080, targetPort: http, appProtocol: {{ empty .Values.tls.secretName | ternary "http" "https" }}}
{{- end }}
{{- end -}}

{{/* Takes (values, health service). The kubelet's gRPC probe cannot do TLS, so then the metrics port is asked. */}}
{{- define "tensorgen.probe" -}}
{{- if (first .).tls.secretName -}}
httpGet: {port: metrics, path: /readyz}
{{- else -}}
grpc: {port: 50051, service: {{ last . | quote }}}
{{- end }}
timeoutSeconds: 5
{{- end -}}
