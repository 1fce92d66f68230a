# Headless: its name resolves to every ready pod, and clients spread their calls over those. Behind one cluster IP, a
# gRPC client's single connection would reach a single pod.
apiVersion: v1
kind: Service
metadata:
  {{- include "tensorgen.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "tensorgen.selector" . | nindent 4 }}
  ports:
    {{- include "tensorgen.servicePorts" . | nindent 4 }}
    - {name: metrics, port: 9090, targetPort: metrics}
