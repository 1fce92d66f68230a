"""The Helm chart and the Compose file."""

import json

import pytest
import yaml

from tensorgen_server.cli.parser import parse
from tensorgen_server.settings import Settings, quantity
from tests.support.processes import ROOT, run

pytestmark = pytest.mark.system

CHART = ROOT / "deploy/helm/tensorgen"
EVERYTHING = {
    "tls": {"secretName": "pair", "clientCaSecretName": "authority"},
    "tokens": {"secretName": "callers"},
    "gpu": {"enabled": True},
    "processes": 3,
    "autoscaling": {"enabled": False},
    "settings": {"max-streams": 128, "max-skip": 12_345_678_901},
    "tolerations": [{"operator": "Exists"}],
}


def render(tmp_path, values):
    (tmp_path / "values.json").write_text(json.dumps(values))
    run("helm", "lint", "--strict", CHART, "--values", tmp_path / "values.json")
    output = run("helm", "template", "blue", CHART, "--values", tmp_path / "values.json").stdout
    objects = {item["kind"]: item["spec"] for item in yaml.safe_load_all(output)}
    pod = objects["Deployment"]["template"]
    return objects, pod, pod["spec"]["containers"][0]


def test_the_default_chart(tmp_path):
    objects, pod, container = render(tmp_path, {})
    assert set(objects) == {"Deployment", "Service", "HorizontalPodAutoscaler", "PodDisruptionBudget"}
    assert (
        objects["Service"]["selector"]
        == objects["PodDisruptionBudget"]["selector"]["matchLabels"]
        == pod["metadata"]["labels"]
    )
    assert container["readinessProbe"]["grpc"] == {"port": 50051, "service": ""}
    assert container["securityContext"]["readOnlyRootFilesystem"]
    flags, (command, delay) = parse(container["args"]), container["lifecycle"]["preStop"]["exec"]["command"]
    assert (command, flags.processes) == ("sleep", 1)
    assert 0 < 1.1 * float(flags.max_connection_age) < int(delay)  # gRPC adds up to a tenth
    assert int(delay) + float(flags.grace) < pod["spec"]["terminationGracePeriodSeconds"]


def test_the_charts_memory_limit_covers_the_documented_bound(tmp_path):
    _, _, container = render(tmp_path, {})
    limit, waiting = quantity(container["resources"]["limits"]["memory"]), int(parse(container["args"]).max_queue)
    mebibytes = 200 + 6 * Settings.max_streams + 3 * waiting
    assert mebibytes * 2**20 + limit // 2 + 10 * Settings.max_request_bytes <= limit


def test_the_chart_with_secrets_and_a_gpu(tmp_path):
    objects, pod, container = render(tmp_path, EVERYTHING)
    flags, mounts = parse(container["args"]), {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
    secrets = {volume["name"]: volume.get("secret", {}).get("secretName") for volume in pod["spec"]["volumes"]}
    paths = flags.tls_cert, flags.tls_key, flags.tls_client_ca, flags.token_file
    assert [secrets[mounts[path.rpartition("/")[0]]] for path in paths] == ["pair", "pair", "authority", "callers"]
    assert (flags.device, quantity(flags.max_streams), quantity(flags.max_skip)) == ("cuda", 128, 12_345_678_901)
    assert container["resources"]["limits"] == {"cpu": "2", "memory": "6Gi", "nvidia.com/gpu": 1}
    assert flags.processes == 3
    assert container["image"].endswith("-cuda")
    assert "tcpSocket" in container["livenessProbe"]
    assert (objects["Deployment"]["replicas"], pod["spec"]["tolerations"]) == (2, EVERYTHING["tolerations"])


def test_the_compose_file():
    services = yaml.safe_load(run("docker-compose", "--file", ROOT / "deploy/compose/compose.yaml", "config").stdout)[
        "services"
    ]
    assert set(services["proxy"]["depends_on"]) == {"replica-1", "replica-2"}
    assert services["replica-1"]["build"]["context"] == str(ROOT)
