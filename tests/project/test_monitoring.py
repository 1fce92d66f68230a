"""The alert rules and the dashboard, with promtool and a real Prometheus."""

import contextlib
import json
import re
import subprocess
import urllib.parse

import pytest
import yaml

import tensorgen
from benchmarks.fleet.sockets import free_port, wait_for_port
from tests.support.fleet import occupied
from tests.support.http import ask
from tests.support.processes import ROOT, ServerProcess, run, wait_until

pytestmark = pytest.mark.system

ALERTS = ROOT / "deploy/monitoring/alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
DASHBOARD = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())

HEALTHY = {
    "up{}": "1x40",
    "tensorgen_build_info{}": "1x40",
    "tensorgen_waiting_calls{}": "0x25 9x3 0x10",
    'tensorgen_calls_total{code="OK",}': "0+600x40",
    'tensorgen_calls_total{code="RESOURCE_EXHAUSTED",}': "0+6x40",
    'tensorgen_calls_total{code="INTERNAL",}': "1x40",
    "tensorgen_memory_reserved_bytes{}": "50x40",
    "tensorgen_memory_limit_bytes{}": "100x40",
    "tensorgen_device_healthy{}": "1x40",
    "tensorgen_process_restarts_total{}": "0x25 1x15",
    "process_open_fds{}": "50x40",
    "process_max_fds{}": "1024x40",
}
FAULTS = [
    (None, {}),
    ("TensorgenDown", {"up{}": "1x9 0x30", "tensorgen_build_info{}": "1x9"}),
    ("TensorgenCallsWaiting", {"tensorgen_waiting_calls{}": "9x40"}),
    ("TensorgenCallsRefused", {'tensorgen_calls_total{code="RESOURCE_EXHAUSTED",}': "0+600x40"}),
    ("TensorgenMemoryNearlyFull", {"tensorgen_memory_reserved_bytes{}": "95x40"}),
    ("TensorgenInternalErrors", {'tensorgen_calls_total{code="INTERNAL",}': "1x25 2x15"}),
    ("TensorgenInternalErrors", {'tensorgen_calls_total{code="INTERNAL",}': "_x25 1x15"}),
    ("TensorgenDeviceUnhealthy", {"tensorgen_device_healthy{}": "0x40"}),
    ("TensorgenProcessesRestarting", {"tensorgen_process_restarts_total{}": "0+1x40"}),
    ("TensorgenDescriptorsNearlyExhausted", {"process_open_fds{}": "1000x40"}),
]


def test_each_alert_fires_for_its_fault_alone(tmp_path):
    def case(alert, fault):
        series = [
            {"series": name.replace("}", 'job="j",instance="i"}'), "values": values}
            for name, values in (HEALTHY | fault).items()
        ]
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        check = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "30m",
            "exp_samples": firing,
        }
        return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}

    assert {alert for alert, _ in FAULTS} == {None, *RULES}
    (tmp_path / "tests.yaml").write_text(
        json.dumps({"rule_files": [str(ALERTS)], "tests": [case(*each) for each in FAULTS]})
    )
    run("promtool", "check", "rules", ALERTS)
    run("promtool", "test", "rules", tmp_path / "tests.yaml")


@contextlib.contextmanager
def prometheus(folder, target):
    scraping = {"job_name": "tensorgen", "scrape_interval": "500ms", "static_configs": [{"targets": [target]}]}
    (folder / "config.yaml").write_text(json.dumps({"scrape_configs": [scraping]}))
    port = free_port()

    def query(expression):
        answer = ask(f"127.0.0.1:{port}", "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        assert answer.status in (200, 503), answer.body
        return answer.status == 200 and [each for each in answer.json()["data"]["result"] if each["value"][1] != "NaN"]

    flags = "--config.file=config.yaml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"
    with subprocess.Popen(["prometheus", *flags, "--log.level=error"], cwd=folder) as process:
        try:
            wait_for_port("127.0.0.1", port, lambda: process.poll() is None)
            yield query
        finally:
            process.kill()


def test_every_panel_and_alert_has_data_from_a_real_server(tmp_path):
    with (
        ServerProcess("--processes=2") as server,
        prometheus(tmp_path, server.metrics_address) as query,
        tensorgen.Client(server.address) as client,
        occupied(server),
    ):
        wait_until(lambda: client.uniform(3).size and query("rate(tensorgen_call_seconds_count[1m]) > 0"))
        expressions = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
        filled = [each.replace("$instance", ".*").replace("$__rate_interval", "1m") for each in expressions]
        names = set(re.findall(r"\b(?:tensorgen|process)_\w+", str([rule["expr"] for rule in RULES.values()])))
        assert (len(filled), len(names)) >= (12, 9)
        assert [each for each in (*filled, *names) if not query(each)] == []
        assert [name for name, rule in RULES.items() if query(rule["expr"])] == []
