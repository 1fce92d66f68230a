"""What goes wrong over HTTP is JSON under the right status, or a body that is plainly cut short."""

import gzip
import http.client
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorgen_server.service.http.queries import PARAMETERS
from tests.support.devices import ScriptedDevice
from tests.support.http import ENDLESS_URL, SMALL_URL, ask, opened, serving
from tests.support.processes import metric, wait_until

RECIPE = b'{"op": "uniform", "shape": [3], "seed": 1}'


def read_all(response):
    """Raises if the body ends before its Content-Length."""
    while response.read(2**20):
        pass
    if response.length:
        raise http.client.IncompleteRead(b"")


@pytest.mark.parametrize(
    ("path", "status", "field", "text"),
    [
        ("uniform.npy?shape=3&sed=1", 400, "sed", "'sed' is unknown"),
        ("uniform.npy?shape=3&output=x", 400, "output", "unknown"),
        ("uniform.npy?shape=3&no-seed", 400, "no-seed", "unknown"),
        ("linspace.npy?start=0&stop=1&num=2&seed=1", 400, "seed", "unknown"),
        ("uniform.npy?shape=3&seed=1&seed=1", 400, "seed", "repeated"),
        ("uniform.npy?shape=3&stream-name=a&stream_name=a", 400, "stream_name", "repeated"),
        ("linspace.npy?start=0&stop=1&num=2&endpoint&no-endpoint", 400, "endpoint", "repeated"),
        ("uniform.npy?shape=3&stream=1&stream_name=a", 400, "stream_name", "not both"),
        ("uniform.npy?seed=1", 400, "shape", "missing"),
        ("uniform.npy?shape=3&seed=", 400, "seed", "not a number"),
        ("uniform.npy?shape=1,000", 400, "shape", "1_000"),
        ("uniform.npy?shape=3&seed=1&stream=caf%E9", 400, "stream", "UTF-8"),
        ("uniform.npy?shape=3,3&seed=1&select=[1,2]", 400, "select", "ambiguous"),
        ("uniform.npy?shape=3&seed=1&low=2", 400, "high", "expected"),
        ("uniform.npy?shape=3&seed=1&dtype=bf16", 400, "dtype", "safetensors"),
        ("uniform.npy?shape=3&seed=1&device=x%0D%0Ay:1", 400, "device", "expected"),
        ("randperm.npy?n=3&inverse=maybe", 400, "inverse", "true or false"),
        ("bernoulli.npy?shape=3&seed=1&profile=paddle", 501, "profile", "paddle"),
        ("uniform.bin?shape=1e12&seed=1", 413, "max_response_bytes", "--max-response-bytes"),
        ("uniform.json?shape=65537&seed=1", 413, "format", "65,536"),
        ("uniform.json?shape=1e12,0&seed=1", 413, "format", "65,536"),
        ("uniform.csv?shape=3", 404, "path", "npy"),
        ("uniform?shape=3", 404, "path", "npy"),
        ("rand.npy", 404, "path", "uniform"),
        ("fetch.npy", 405, "method", "POST"),
    ],
)
def test_a_bad_url(get, path, status, field, text):
    answer = get(f"/v1/{path}", X_Request_Id="mine")
    reason = {501: "UNSUPPORTED", 413: "LIMIT_EXCEEDED"}.get(status, "INVALID_ARGUMENT")
    assert answer.error() == (status, reason, field)
    assert text in answer.json()["message"]
    assert (answer.headers["Cache-Control"], answer.headers["ETag"], answer.json()["request_id"]) == (
        "no-store",
        None,
        "mine",
    )


@given(st.sampled_from(sorted(PARAMETERS)), st.sampled_from(["npy", "json", "safetensors"]), st.data())
def test_no_query_is_an_internal_error(address, operation, kind, data):
    words = (
        "1",
        "3",
        "0",
        "-1",
        "2,3",
        "1e400",
        "nan",
        "inf",
        "0.5",
        "",
        "::0",
        "...",
        "[[]]",
        "%FF",
        "%00",
        "9" * 400,
        "1,1,x",
    )
    query = {name: "3" for name, each in PARAMETERS[operation].items() if each.is_positional or each.is_required}
    query |= {"seed": "1"} if "seed" in PARAMETERS[operation] else {}
    query |= data.draw(
        st.dictionaries(st.sampled_from(sorted(PARAMETERS[operation])), st.sampled_from(words), max_size=2)
    )
    path = f"/v1/{operation}.{kind}?" + "&".join(map("=".join, query.items()))
    assert ask(address, path, *(("POST", RECIPE) if operation == "fetch" else ())).status in (200, 400, 413, 501)


@pytest.mark.parametrize(
    ("body", "headers", "status", "field"),
    [
        (b"", {}, 400, "text"),
        (RECIPE[:-1], {}, 400, "text"),
        (b'{"op": "uniform", "shape": [3]}', {}, 400, "seed"),
        (b'{"op": "uniform", "shape": [3], "seed": 1, "hi": 2}', {}, 400, "key"),
        (b'{"a": %s, "b": %s}' % (RECIPE, RECIPE), {}, 400, "text"),
        (b"[" * 10_000, {}, 400, "text"),
        (b'{"op": "uniform", "seed": 1, "shape": [' + b"[]," * 20_000 + b"1]}", {}, 400, "text"),
        (gzip.compress(RECIPE, mtime=0), {"Content_Encoding": "gzip"}, 415, "Content-Encoding"),
        (None, {"Content_Length": str(2**40)}, 413, "max_request_bytes"),
    ],
    ids=range(9),
)
def test_a_bad_body(get, body, headers, status, field):
    assert get("/v1/fetch.bin", "POST", body, **headers).error()[::2] == (status, field)


def test_a_body_is_held_to_the_limits():
    with serving(max_request_bytes="1MiB", max_memory="20MiB") as server:
        pieces = iter([b" " * 2**16] * 17)  # with no Content-Length
        assert ask(server.http_address, "/v1/fetch.bin", "POST", pieces).error()[::2] == (413, "max_request_bytes")
        assert ask(server.http_address, "/v1/fetch.bin", "POST", b" " * 600_000).error()[::2] == (413, "max_memory")
        assert ask(server.http_address, "/v1/fetch.bin", "POST", RECIPE + b" " * 2**18).status == 200


def test_a_full_server_says_when_to_come_back():
    with serving(max_streams=1, max_queue=0) as server, opened(server.http_address, ENDLESS_URL):
        answer = ask(server.http_address, SMALL_URL)
    assert (answer.error(), answer.headers["Retry-After"]) == ((429, "LIMIT_EXCEEDED", "max_streams"), "1")


@pytest.mark.parametrize("fills", [0, 300])
def test_a_failed_device_never_gives_a_complete_file(fills):
    device = ScriptedDevice()
    with serving(devices=[device]) as server:
        device.fail_after = len(device.fills) + fills
        with opened(server.http_address, "/v1/uniform.bin?shape=1e9&seed=1&device=fake") as response:
            assert response.status == (200 if fills else 503)
            if fills:
                with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
                    read_all(response)
        wait_until(lambda: metric(server.metrics_address, "calls_total", code="UNAVAILABLE") == 1)


def test_stalled_clients_are_evicted():
    with serving(max_streams=1, give_way_after=0.2) as server:
        with opened(server.http_address, ENDLESS_URL) as unread:
            assert ask(server.http_address, SMALL_URL).status == 200
            with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
                read_all(unread)
        with socket.create_connection(server.http_address.split(":")) as slow:
            slow.sendall(b"POST /v1/fetch.bin HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{")
            wait_until(lambda: metric(server.metrics_address, "streams") == 1)
            assert ask(server.http_address, SMALL_URL).status == 200
            assert slow.recv(12) == b"HTTP/1.1 503"
