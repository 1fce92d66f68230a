"""The Helm chart, the Compose file and its nginx."""

import contextlib
import json

import pytest
import yaml

import tensorgen
from benchmarks.fleet.nginx import proxied
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen_server.cli.parser import parse
from tensorgen_server.settings import Settings, quantity
from tests.support.charts import CHART, EVERYTHING
from tests.support.fleet import occupied
from tests.support.http import serving
from tests.support.processes import ROOT, metric, run, wait_until
from tests.support.raw import raw_stub

pytestmark = pytest.mark.system


def render(tmp_path, values):
    (tmp_path / "values.json").write_text(json.dumps(values))
    run("helm", "lint", "--strict", CHART, "--values", tmp_path / "values.json")
    output = run("helm", "template", "blue", CHART, "--values", tmp_path / "values.json").stdout
    objects = {item["kind"]: item.get("spec") for item in yaml.safe_load_all(output)}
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
    assert Settings.checked(cors_origins=flags.cors_origins).cors_origins == ("https://a.test", "https://b.test")
    assert (flags.http_listen, flags.token_file) == (":8080", "/etc/tensorgen/tokens/")
    assert container["readinessProbe"]["httpGet"] == {"port": "metrics", "path": "/readyz"}
    assert (objects["Deployment"]["replicas"], pod["spec"]["tolerations"]) == (2, EVERYTHING["tolerations"])


@pytest.mark.parametrize(
    ("values", "image"),
    [
        ({"image": {"tag": 20270101}}, "tensorgen:20270101"),
        ({"image": {"tag": 20270101123059}}, "tensorgen:20270101123059"),
        ({"image": {"tag": "1.10"}}, "tensorgen:1.10"),
        ({"gpu": {"enabled": True}}, f"tensorgen:{tensorgen.__version__}-cuda"),
        (
            dict.fromkeys(("podLabels", "podAnnotations", "env", "settings", "tolerations")),
            f"tensorgen:{tensorgen.__version__}",
        ),
    ],
)
def test_the_image(tmp_path, values, image):
    assert render(tmp_path, values)[2]["image"] == image


@pytest.mark.parametrize(
    "option",
    [
        "--set=tls.enabled=true",
        "--set=tokens.secretname=callers",
        "--set=replicaCount=3",
        "--set=image.digest=4f53",
        "--set=podLabels.tier=1",
        "--set=processes=many",
        "--set-json=image.tag=1.10",
        "--set-json=networkPolicy.from=[]",
    ],
)
def test_a_value_that_would_be_ignored_or_changed_is_refused(option):
    result = run("helm", "template", CHART, option, check=False)
    assert result.returncode == 1
    assert option.split("=")[1].rpartition(".")[2] in result.stderr.partition("schema")[2]


def test_nginx_holds_a_thousand_callers_at_once(local):
    with (
        serving(max_streams=1, give_way_after=0, max_memory="4GiB") as server,
        proxied([server.address]) as (proxy, _),
        contextlib.ExitStack() as stack,
    ):
        stubs = [stack.enter_context(raw_stub(proxy)) for _ in range(100)]
        with occupied(server):
            calls = [stub.Fetch.future(pb.FetchRequest(uniform={"seed": 1})) for stub in stubs for _ in range(10)]
            wait_until(lambda: metric(server.metrics_address, "waiting_calls") == 1000 or any(c.done() for c in calls))
        assert {call.result().data for call in calls} == {local.uniform((), seed=1).tobytes()}


def test_the_compose_file():
    services = yaml.safe_load(run("docker-compose", "--file", ROOT / "deploy/compose/compose.yaml", "config").stdout)[
        "services"
    ]
    assert set(services["proxy"]["depends_on"]) == {"replica-1", "replica-2"}
    assert services["replica-1"]["build"]["context"] == str(ROOT)
    assert [port["target"] for port in services["proxy"]["ports"]] == [50051, 8080]
    assert (
        Settings.checked(http_listen=services["replica-1"]["environment"]["TENSORGEN_HTTP_LISTEN"]).http_listen
        == "[::]:8080"
    )
