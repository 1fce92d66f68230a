{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tensorgen.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tensorgen.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: grpc}
        {{- if .Values.http.enabled }}
        - {port: http}
        {{- end }}
      from:
        {{- toYaml .Values.networkPolicy.from | nindent 8 }}
    - ports:
        - {port: metrics}
      from:
        {{- toYaml .Values.networkPolicy.metricsFrom | nindent 8 }}
{{- end }}
