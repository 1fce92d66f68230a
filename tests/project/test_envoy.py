"""The shipped Envoy configuration. Its JSON transcoder reads every response with a strict protobuf parser."""

import base64
import json
import subprocess
import time
from types import SimpleNamespace

import pytest

import tensorgen
from benchmarks.fleet.sockets import reserved_port, wait_for_port
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.wire.schema import SERVICE
from tests.support.http import ask, opened, serving
from tests.support.processes import ROOT, metric, run
from tests.support.raw import joined, raw_stub

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def envoy(tmp_path_factory):
    """Only addresses and paths differ from what is shipped."""
    descriptor = tmp_path_factory.mktemp("envoy") / "contract.pb"
    run("protoc", "-I", ROOT / "protos", f"--descriptor_set_out={descriptor}", "tensorgen/v1/tensor_service.proto")
    text = (ROOT / "deploy/envoy/envoy.yaml").read_text().replace("/etc/envoy/tensorgen.pb", str(descriptor))
    with serving() as server, reserved_port() as grpc_port, reserved_port() as http_port:
        for shipped, port, address in ((50051, grpc_port, server.address), (8080, http_port, server.http_address)):
            text = text.replace(f"0.0.0.0, port_value: {shipped}", f"127.0.0.1, port_value: {port}")
            text = text.replace(f"tensorgen, port_value: {shipped}", address.replace(":", ", port_value: "))
        with subprocess.Popen(
            ["envoy", "--config-yaml", text, "--disable-hot-restart", "--log-level", "error"]
        ) as process:
            try:
                wait_for_port("127.0.0.1", http_port, lambda: process.poll() is None)
                yield SimpleNamespace(grpc=f"127.0.0.1:{grpc_port}", http=f"127.0.0.1:{http_port}", server=server)
            finally:
                process.terminate()


def post(envoy, method, body):
    return ask(envoy.grpc, f"/{SERVICE}/{method}", "POST", json.dumps(body), Content_Type="application/json")


def test_a_fetch_as_json(envoy, local):
    response = post(envoy, "Fetch", {"normal": {"shape": [2, 3], "seed": 1, "streamName": "mask"}}).json()
    assert base64.b64decode(response["data"]) == local.normal((2, 3), seed=1, stream="mask").tobytes()
    refused = post(envoy, "Fetch", {"normal": {"std": -1}})
    assert (refused.status, "std=-1" in refused.headers["grpc-message"]) == (400, True)


def test_a_stream_as_json(envoy, local):
    messages = post(envoy, "Uniform", {"shape": [1500, 1000], "seed": 1}).json()
    assert b"".join(base64.b64decode(each["data"]) for each in messages) == local.uniform(1_500_000, seed=1).tobytes()


def test_the_sdk(envoy, local):
    with tensorgen.Client(envoy.grpc) as client:
        assert client.normal(10**7, seed=1).tobytes() == local.normal(10**7, seed=1).tobytes()


def test_streams_outlast_the_default_route_timeout(envoy, local):
    expected = local.uniform(2**26, seed=1).tobytes()
    with raw_stub(envoy.grpc) as stub, opened(envoy.http, "/v1/uniform.bin?shape=64Mi&seed=1") as download:
        call = stub.Uniform(pb.UniformRequest(shape=[2**26], seed=1))
        first = next(call).data
        time.sleep(16)
        assert metric(envoy.server.metrics_address, "streams") == 2
        assert (first + joined(call) == expected, download.read() == expected) == (True, True)
