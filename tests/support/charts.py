"""The Helm chart, and values that turn on all its options."""

from tests.support.processes import ROOT

CHART = ROOT / "deploy/helm/tensorgen"
EVERYTHING = {
    "image": {"digest": "sha256:" + "4f" * 32},
    "http": {"enabled": True, "corsOrigins": ["https://a.test", "https://b.test"]},
    "tls": {"secretName": "pair", "clientCaSecretName": "authority"},
    "tokens": {"secretName": "callers", "key": ""},
    "gpu": {"enabled": True},
    "processes": 3,
    "autoscaling": {"enabled": False},
    "settings": {"max-streams": 128, "max-skip": 12_345_678_901},
    "env": [{"name": "OTEL_SERVICE_NAME", "value": "noise"}],
    "envFrom": [{"secretRef": {"name": "more"}}],
    "serviceAccount": {"create": True, "annotations": {"role": "1"}},
    "clusterIPService": {"enabled": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "networkPolicy": {"enabled": True},
    "podLabels": {"team": "vision", "app.kubernetes.io/name": "not the selector's"},
    "priorityClassName": "high",
    "runtimeClassName": "nvidia",
    "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}],
    "tolerations": [{"operator": "Exists"}],
}
