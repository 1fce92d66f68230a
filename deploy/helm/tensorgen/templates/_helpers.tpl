{{- define "tensorgen.name" -}}
{{- (contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name)) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "tensorgen.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end -}}

{{- define "tensorgen.metadata" -}}
name: {{ include "tensorgen.name" . }}
labels:
  {{- include "tensorgen.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes (values, health service). The kubelet's gRPC probe cannot do TLS, but the port opens only once serving. */}}
{{- define "tensorgen.probe" -}}
{{- if (first .).tls.secretName -}}
tcpSocket: {port: grpc}
{{- else -}}
grpc: {port: 50051, service: {{ last . | quote }}}
{{- end }}
timeoutSeconds: 5
{{- end -}}
