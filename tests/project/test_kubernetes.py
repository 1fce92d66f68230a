"""Installs the chart against a real API server, which validates every object. No pod runs."""

import contextlib
import json
import ssl
import subprocess

import pytest

from benchmarks.fleet.sockets import reserved_port
from tests.support.certificates import issue
from tests.support.charts import CHART, EVERYTHING
from tests.support.http import ask
from tests.support.processes import run, wait_until

pytestmark = pytest.mark.system

SERVICE_MONITORS = {  # a stand-in for the Prometheus Operator's definition, which checks no field
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
    "spec": {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


class Cluster:
    def __init__(self, folder, port):
        self.folder, self.address = folder, f"127.0.0.1:{port}"
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(folder / "ca.pem")

    def ask(self, path, *request):
        return ask(
            self.address, path, *request, tls=self._tls, Authorization="Bearer admin", Content_Type="application/json"
        )

    def is_ready(self, path):
        with contextlib.suppress(OSError):
            return self.ask(path).status == 200

    def install(self, values):
        (self.folder / "values.json").write_text(json.dumps(values))
        flags = f"--kube-apiserver=https://{self.address}", "--kube-ca-file=ca.pem", "--kube-token=admin"
        command = "helm", "upgrade", "--install", "blue", CHART, "--values=values.json", "--namespace=default", *flags
        return run(*command, cwd=self.folder, env={"KUBECONFIG": str(self.folder / "absent")}, check=False)

    def found(self, group, plural):
        """The release's objects of one kind, by name."""
        items = self.ask(f"/{group}/namespaces/default/{plural}?labelSelector=app.kubernetes.io/instance=blue").json()
        return {item["metadata"]["name"]: item for item in items["items"]}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    issue(folder, "api", issue(folder, "ca"))
    (folder / "tokens.csv").write_text("admin,admin,1,system:masters\n")
    with contextlib.ExitStack() as stack:
        clients, peers, port = (stack.enter_context(reserved_port()) for _ in range(3))
        etcd = f"http://127.0.0.1:{clients}"
        commands = (
            f"etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} "
            f"--listen-peer-urls=http://127.0.0.1:{peers}",
            f"kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port} "
            "--tls-cert-file=api.pem --tls-private-key-file=api.key --token-auth-file=tokens.csv "
            "--service-account-issuer=test "
            "--service-account-key-file=api.pem --service-account-signing-key-file=api.key "
            "--service-cluster-ip-range=10.0.0.0/24 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none",
        )
        log = stack.enter_context(open(folder / "log", "w"))
        processes = [stack.enter_context(subprocess.Popen(each.split(), cwd=folder, stderr=log)) for each in commands]
        for process in processes:
            stack.callback(process.kill)
        cluster = Cluster(folder, port)
        wait_until(lambda: cluster.is_ready("/api/v1/namespaces/default") or processes[1].poll() is not None)
        assert processes[1].poll() is None, (folder / "log").read_text()[-2000:]
        cluster.ask("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", "POST", json.dumps(SERVICE_MONITORS))
        wait_until(lambda: cluster.is_ready("/apis/monitoring.coreos.com/v1/servicemonitors"))
        yield cluster


def test_it_installs_and_upgrades_to_every_option(cluster):
    for values in ({}, EVERYTHING):
        result = cluster.install(values)
        assert (result.returncode, result.stderr) == (0, "")
    name = "blue-tensorgen"
    template = cluster.found("apis/apps/v1", "deployments")[name]["spec"]["template"]
    pod, labels = template["spec"], template["metadata"]["labels"]
    assert (pod["priorityClassName"], pod["runtimeClassName"], labels["team"]) == ("high", "nvidia", "vision")
    assert pod["containers"][0]["env"] == EVERYTHING["env"]
    assert pod["containers"][0]["image"] == f"tensorgen@{EVERYTHING['image']['digest']}"
    assert list(cluster.found("api/v1", "serviceaccounts")) == [pod["serviceAccountName"]]

    services = cluster.found("api/v1", "services")
    assert services[name]["spec"]["clusterIP"] == "None"
    assert services[f"{name}-ip"]["spec"]["clusterIP"].startswith("10.0.0.")
    assert [port["name"] for port in services[f"{name}-ip"]["spec"]["ports"]] == ["grpc", "http"]
    policy = cluster.found("apis/networking.k8s.io/v1", "networkpolicies")[name]["spec"]
    allowed = {port["port"] for rule in policy["ingress"] for port in rule["ports"]}
    assert allowed == {port["name"] for port in pod["containers"][0]["ports"]} == {"grpc", "http", "metrics"}
    selector = services[name]["spec"]["selector"]
    assert selector.items() < labels.items()
    assert policy["podSelector"] == pod["topologySpreadConstraints"][0]["labelSelector"] == {"matchLabels": selector}
    monitor = cluster.found("apis/monitoring.coreos.com/v1", "servicemonitors")[name]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= services[name]["metadata"]["labels"].items()
    assert monitor["metadata"]["labels"]["release"] == "prometheus"


def test_the_api_server_checks_what_the_schema_leaves_open(cluster):
    result = cluster.install({"tolerations": [{"operator": "Maybe"}]})
    assert (result.returncode, "tolerations" in result.stderr) == (1, True)
