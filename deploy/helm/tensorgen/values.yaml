image:
  # Build the Dockerfile and push it to a registry of yours.
  repository: tensorgen
  # Default: the chart's appVersion, followed by -cuda with a GPU. Quote one that YAML would change, such as "1.0".
  tag: ""
  # Such as sha256:4f53... It replaces the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The number of pods when autoscaling is off.
replicas: 2

autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Threads follow the CPU limit, and --max-memory is half the memory limit. The other half holds the process,
# 256 streams, and the large requests of maxQueue waiting calls: see "Memory" in docs/operations.md.
resources:
  requests: {cpu: "1", memory: 6Gi}
  limits: {cpu: "2", memory: 6Gi}

# Calls that may wait for a slot in each process.
maxQueue: 256

http:
  # Serve HTTP on port 8080, with the same TLS and tokens.
  enabled: false
  # The origins whose pages may read the responses, such as https://app.example.com.
  corsOrigins: []

gpu:
  enabled: false
  resource: nvidia.com/gpu
  count: 1

tls:
  # A Secret with tls.crt and tls.key. Naming one turns TLS on.
  secretName: ""
  # A Secret with ca.crt: demand client certificates from it.
  clientCaSecretName: ""

tokens:
  # A Secret whose key holds bearer tokens, one on each line.
  secretName: ""
  # With "", each key of the Secret is a caller's name, and holds that caller's tokens.
  key: tokens

# Server processes in each pod: a number, or auto for the CPU limit. Each takes 200 MiB more.
processes: 1

# A plain gRPC client finds new pods only when its connection ends, which this forces. The SDK needs no help. On a slow
# link a plain client can then lose the end of a stream, and must resume it. 0 turns it off.
maxConnectionAgeSeconds: 30

# How long a pod that has left the DNS keeps serving before SIGTERM. Keep it above maxConnectionAgeSeconds, and above
# the 30 s after which the SDK and gRPC resolve a name again.
preStopSeconds: 40

# How long running calls may go on after SIGTERM.
graceSeconds: 25

# Other flags, such as `max-streams: 128`.
settings: {}

# As in a container, such as [{name: OTEL_SERVICE_NAME, value: noise}].
env: []
envFrom: []

serviceAccount:
  create: false
  # Default: the release's name if it is created, and else the namespace's default account.
  name: ""
  annotations: {}

# A second service, NAME-ip, with a cluster IP: for an Ingress, a mesh or HTTP clients. The SDK should use the first.
clusterIPService:
  enabled: false
  annotations: {}

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

networkPolicy:
  enabled: false
  # Who may call. Default: the pods of this namespace.
  from: [{podSelector: {}}]
  # Who may read the metrics. Default: the pods of any namespace.
  metricsFrom: [{namespaceSelector: {}}]

podLabels: {}
podAnnotations: {}
priorityClassName: ""
runtimeClassName: ""
# One without a labelSelector applies to this release's pods.
topologySpreadConstraints: []
nodeSelector: {}
tolerations: []
affinity: {}
