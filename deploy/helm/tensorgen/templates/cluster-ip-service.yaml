{{- if .Values.clusterIPService.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tensorgen.name" . | trunc 60 | trimSuffix "-" }}-ip
  labels:
    {{- include "tensorgen.labels" . | nindent 4 }}
  annotations:
    {{- toYaml .Values.clusterIPService.annotations | nindent 4 }}
spec:
  type: ClusterIP
  selector:
    {{- include "tensorgen.selector" . | nindent 4 }}
  ports:
    {{- include "tensorgen.servicePorts" . | nindent 4 }}
{{- end }}
