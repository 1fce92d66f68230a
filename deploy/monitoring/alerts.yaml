# Prometheus alert rules. "Symptoms" in docs/monitoring.md has the same actions as a table.
groups:
  - name: tensorgen
    rules:
      - alert: TensorgenDown
        expr: up == 0 and on (job, instance) max_over_time(tensorgen_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          description: Read its log, and check whether it was killed for memory.
      - alert: TensorgenCallsWaiting
        expr: tensorgen_waiting_calls > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls have been waiting for a slot on {{ $labels.instance }} for 10 minutes."
          description: tensorgen_caller_streams shows who holds the slots. Add replicas, or raise --max-streams.
      - alert: TensorgenCallsRefused
        expr: >-
          sum by (job, instance) (rate(tensorgen_calls_total{code="RESOURCE_EXHAUSTED"}[5m]))
          / sum by (job, instance) (rate(tensorgen_calls_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $value | humanizePercentage }} of its calls."
          description: The log line of each names the caller and the limit. Raise that limit, or add replicas.
      - alert: TensorgenMemoryNearlyFull
        expr: tensorgen_memory_reserved_bytes / tensorgen_memory_limit_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has reserved {{ $value | humanizePercentage }} of --max-memory."
          description: Large requests and the frameworks' shuffles will be refused. Give the server more memory.
      - alert: TensorgenInternalErrors
        # A counter first appears with its first error, which increase() cannot see.
        expr: >-
          increase(tensorgen_calls_total{code="INTERNAL"}[10m]) > 0
          or (tensorgen_calls_total{code="INTERNAL"} unless tensorgen_calls_total{code="INTERNAL"} offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has failed a {{ $labels.operation }} call with an internal error."
          description: This is a bug. The log has its traceback.
      - alert: TensorgenDeviceUnhealthy
        expr: tensorgen_device_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} is out of service."
          description: The log has the driver's error. Restart the server, or replace the card.
      - alert: TensorgenProcessesRestarting
        expr: increase(tensorgen_process_restarts_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps replacing its processes."
          description: The log says how each ended. If they were killed, raise the memory limit or lower --processes.
      - alert: TensorgenDescriptorsNearlyExhausted
        expr: process_open_fds / process_max_fds > 0.8 and on (job, instance) tensorgen_build_info
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."
          description: Raise `ulimit -n`, or have clients reuse their connections.
