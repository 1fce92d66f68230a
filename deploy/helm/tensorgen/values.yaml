image:
  # Build the Dockerfile and push it to a registry of yours.
  repository: tensorgen
  # Default: the chart's appVersion, followed by -cuda with a GPU.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Without autoscaling.
replicas: 2

autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Threads follow the CPU limit, and --max-memory is half the memory limit. The other half holds 256 streams.
resources:
  requests: {cpu: "1", memory: 4Gi}
  limits: {cpu: "2", memory: 4Gi}

gpu:
  enabled: false
  resource: nvidia.com/gpu
  count: 1

tls:
  # A Secret with tls.crt and tls.key.
  secretName: ""
  # A Secret with ca.crt: demand client certificates from it.
  clientCaSecretName: ""

tokens:
  # A Secret whose key holds bearer tokens, one on each line.
  secretName: ""
  key: tokens

# Server processes in each pod: a number, or auto for the CPU limit. Each takes 200 MiB more.
processes: 1

# How long a pod that has left the DNS serves on before SIGTERM. With --max-connection-age at 30 s, every client has
# looked the name up again by then, even a stock one, which does so at most every 30 s.
preStopSeconds: 40

# How long running calls may go on after SIGTERM.
graceSeconds: 25

# Other flags, such as `max-streams: 128`.
settings: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
