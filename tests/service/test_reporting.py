"""Metrics, logs and traces."""

import http.server
import json
import threading

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import tensorgen
from tensorgen.v1 import tensor_service_pb2 as pb
from tests.support.http import ask, serving
from tests.support.processes import ServerProcess, metric, scrape, wait_until
from tests.support.raw import raw_stub

NASTY = 'x"}\n{"level": "error", "message": "forged"} \x1b[31m %s'


def send_nasty_call(address):
    with raw_stub(address) as stub, pytest.raises(grpc.RpcError) as caught:
        list(stub.Uniform(pb.UniformRequest(device=NASTY), metadata=[("x-request-id", 'mine "1"')]))
    assert dict(caught.value.trailing_metadata())["x-request-id"] == 'mine "1"'


def attributes_of(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


def test_calls_are_counted_and_logged_and_callers_text_stays_text():
    with ServerProcess("--log-level=debug") as server, tensorgen.Client(server.address) as client:
        client.uniform(10**6)
        client.uniform(10)
        client.randperm(10)
        send_nasty_call(server.address)
        address = server.metrics_address
        wait_until(lambda: len(server.logged('"call"')) == 4 == metric(address, "calls_total"))
        assert metric(address, "calls_total", operation="uniform", device="cpu", code="OK") == 2
        assert metric(address, "calls_total", operation="uniform", device="", code="INVALID_ARGUMENT") == 1
        assert metric(address, "call_seconds_count", operation="randperm") == 1
        assert 4_000_040 < metric(address, "sent_bytes_total", operation="uniform") < 4_000_400
        assert "forged" not in scrape(address)
        assert "mine" not in scrape(address)
    lines = [json.loads(line) for line in server.lines]
    assert "forged" not in {line["message"] for line in lines}
    assert len({line["request_id"] for line in lines if line["message"] == "call"}) == 4
    assert (lines[-1]["request_id"], lines[-1]["code"], lines[-1]["level"]) == ('mine "1"', "INVALID_ARGUMENT", "info")


@pytest.mark.parametrize("name", ["", "noise"])
def test_a_span_continues_the_callers_trace(monkeypatch, name):
    monkeypatch.setenv("OTEL_SERVICE_NAME", name)
    spans, services = [], set()

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend((self.path, span) for span in export.resource_spans[0].scope_spans[0].spans)
            services.add(attributes_of(export.resource_spans[0].resource)["service.name"])
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever).start()
        try:
            endpoint = f"http://127.0.0.1:{collector.server_port}"
            with serving(otlp_endpoint=endpoint) as server, raw_stub(server.address) as stub:
                ask(server.http_address, "/v1/normal.npy?shape=1&seed=1", traceparent=f"00-{'ef' * 16}-{'cd' * 8}-01")
                wait_until(lambda: metric(server.metrics_address, "calls_total"))
                list(stub.Normal(pb.NormalRequest(), metadata=[("traceparent", f"00-{'ab' * 16}-{'cd' * 8}-01")]))
                send_nasty_call(server.address)
                with pytest.raises(grpc.RpcError):
                    list(stub.Normal(pb.NormalRequest(profile="PROFILE_PADDLE_CUDA")))
                call = stub.Uniform(pb.UniformRequest(shape=[10**10]))
                next(call)
                call.cancel()
        finally:
            collector.shutdown()
    _, web = spans.pop(0)
    assert (web.name, web.trace_id.hex()) == ("GET /v1/normal.npy", "ef" * 16)
    facts = {"network.peer.address": "127.0.0.1", "tensorgen.operation": "normal"}
    assert (facts | {"http.response.status_code": 200}).items() <= attributes_of(web).items()
    path, good = spans[0]
    assert facts.items() <= attributes_of(good).items()
    assert (path, good.name) == ("/v1/traces", "tensorgen.v1.TensorService/Normal")
    assert (good.trace_id.hex(), good.parent_span_id.hex(), good.status.code) == ("ab" * 16, "cd" * 8, 0)
    assert services == {name or "tensorgen"}
    assert {"rpc.system.name": "grpc", "rpc.method": good.name}.items() <= attributes_of(good).items()
    endings = [
        (span.status.code, *map(attributes_of(span).get, ("rpc.status_code", "error.type"))) for _, span in spans
    ]
    assert endings == [
        (0, "OK", None),
        (0, "INVALID_ARGUMENT", None),
        (2, "UNIMPLEMENTED", "UNIMPLEMENTED"),
        (0, "CANCELLED", None),
    ]
