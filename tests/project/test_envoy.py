"""Envoy's JSON transcoder, which reads every response with a strict protobuf parser."""

import base64
import json
import subprocess
import urllib.request

import pytest

from benchmarks.fleet.sockets import free_port, wait_for_port
from tensorgen.wire.schema import SERVICE
from tests.support.processes import ROOT, run

pytestmark = pytest.mark.system

CONFIGURATION = """
static_resources:
  listeners:
  - address: {socket_address: {address: 127.0.0.1, port_value: %(port)d}}
    per_connection_buffer_limit_bytes: 16777216
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: tensorgen
          route_config:
            virtual_hosts: [{name: all, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: tensorgen}}]}]
          http_filters:
          - name: transcoder
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.grpc_json_transcoder.v3.GrpcJsonTranscoder
              proto_descriptor: %(descriptor)s
              services: [tensorgen.v1.TensorService]
              auto_mapping: true
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
  clusters:
  - name: tensorgen
    http2_protocol_options: {}
    per_connection_buffer_limit_bytes: 16777216
    load_assignment:
      cluster_name: tensorgen
      endpoints:
      - lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: %(server)d}}}}]
"""


@pytest.fixture(scope="module")
def post(server, tmp_path_factory):
    descriptor, port = tmp_path_factory.mktemp("envoy") / "contract.pb", free_port()
    run("protoc", "-I", ROOT / "protos", f"--descriptor_set_out={descriptor}", "tensorgen/v1/tensor_service.proto")
    configuration = CONFIGURATION % {"port": port, "descriptor": descriptor, "server": server.port}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(method, body):
        url, headers = f"http://127.0.0.1:{port}/{SERVICE}/{method}", {"content-type": "application/json"}
        with opener.open(urllib.request.Request(url, json.dumps(body).encode(), headers), timeout=60) as response:
            return json.load(response)

    command = "envoy", "--config-yaml", configuration, "--disable-hot-restart", "--log-level", "error"
    with subprocess.Popen(command) as envoy:
        try:
            wait_for_port("127.0.0.1", port, lambda: envoy.poll() is None)
            yield post
        finally:
            envoy.terminate()


def test_a_fetch(post, local):
    response = post("Fetch", {"normal": {"shape": [2, 3], "seed": 1}})
    assert base64.b64decode(response["data"]) == local.normal((2, 3), seed=1).tobytes()


def test_a_stream(post, local):
    messages = post("Uniform", {"shape": [1500, 1000], "seed": 1})
    assert b"".join(base64.b64decode(each["data"]) for each in messages) == local.uniform(1_500_000, seed=1).tobytes()
