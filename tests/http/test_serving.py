"""HTTP shares the server's queue, tokens, TLS, drain and processes."""

import hashlib
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tensorgen import InvalidArgument
from tensorgen_server import Server
from tests.support.certificates import issue
from tests.support.fleet import occupied
from tests.support.http import ENDLESS_URL, SMALL_URL, ask, opened, serving
from tests.support.processes import ServerProcess, metric, wait_until, wait_until_idle

HTTP = "--http-listen=127.0.0.1:0"


def test_it_is_off_by_default(server):
    assert server.http_address is None


def test_a_request_waits_behind_a_grpc_stream_and_leaves_with_its_client():
    with serving(max_streams=1, give_way_after=0) as server, ThreadPoolExecutor() as threads:
        with occupied(server):
            assert ask(server.http_address, SMALL_URL, tensorgen_max_wait_ms="10").status == 429
            with socket.create_connection(server.http_address.split(":")) as impatient:
                impatient.sendall(f"GET {SMALL_URL} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
                answer = threads.submit(ask, server.http_address, SMALL_URL)
                wait_until(lambda: metric(server.metrics_address, "waiting_calls") == 2)
            wait_until(lambda: metric(server.metrics_address, "waiting_calls") == 1)
        assert len(answer.result().body) == 12


def test_tokens_guard_all_but_the_probes_and_are_never_logged(tmp_path):
    (tmp_path / "tokens").write_text("secret")
    with ServerProcess(HTTP, "--token-file", tmp_path / "tokens", "--log-level=debug") as server:
        address = server.http_address
        for path in (SMALL_URL, "/v1/uniform.bin?shape=3", "/openapi.json", "/absent"):
            for headers in ({}, {"Authorization": "Bearer secret2"}, {"Authorization": "Basic secret"}):
                answer = ask(address, path, **headers)
                assert (answer.error(), answer.headers["WWW-Authenticate"]) == (
                    (401, "UNAUTHENTICATED", "token"),
                    "Bearer",
                )
        answer = ask(address, SMALL_URL, Authorization="Bearer secret")
        assert answer.headers["Cache-Control"] == "private, max-age=31536000, immutable"
        assert ask(address, "/healthz").status == ask(address, "/readyz").status == 200
        with socket.create_connection(address.split(":")) as broken:
            broken.sendall(b"GET / HTTP/1.1\r\nAuthorization: Bearer secret\0\r\n\r\n")
            assert b" 400 " in broken.recv(20)
        ask(address, "/v1/normal.npy")
        wait_until(lambda: len(server.logged('"call"')) == 14)
    assert not server.logged("secret")


def context(folder, authority, holder=None):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(folder / f"{authority}.pem")
    if holder:
        tls.load_cert_chain(folder / f"{holder}.pem", folder / f"{holder}.key")
    return tls


def test_mutual_tls_follows_its_files(tmp_path, local):
    def renew(authority):
        issuer = issue(tmp_path, authority)
        issue(tmp_path, "server", issuer)
        issue(tmp_path, f"{authority}-client", issuer)
        (tmp_path / "trusted.pem").write_bytes((tmp_path / f"{authority}.pem").read_bytes())

    def answers(*identity):
        try:
            return ask(server.http_address, "/v1/uniform.bin?shape=2M&seed=1", tls=context(tmp_path, *identity))
        except OSError:
            return None

    renew("old")
    files = {"tls_cert": "server.pem", "tls_key": "server.key", "tls_client_ca": "trusted.pem"}
    with serving(**{name: tmp_path / file for name, file in files.items()}) as server:
        answer = answers("old", "old-client")
        assert answer.body == local.uniform(2 * 10**6, seed=1).tobytes()
        assert answer.headers["Cache-Control"].startswith("private")
        assert not answers("old")
        renew("new")
        wait_until(lambda: answers("new", "new-client"))
        assert not answers("new", "old-client")
        assert not answers("new")


def test_a_response_that_lies_unread_over_tls_keeps_its_slot(tmp_path):
    issue(tmp_path, "server", issue(tmp_path, "ca"))
    files = {"tls_cert": tmp_path / "server.pem", "tls_key": tmp_path / "server.key"}
    with serving(stall_timeout=1, **files) as server, socket.socket() as plain:
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)  # which keeps the server's send buffer small
        plain.connect(("127.0.0.1", int(server.http_address.rpartition(":")[2])))
        with context(tmp_path, "ca").wrap_socket(plain, server_hostname="127.0.0.1") as client:
            client.sendall(b"GET /v1/uniform.bin?shape=512Ki&seed=1 HTTP/1.1\r\nHost: x\r\n\r\n")
            wait_until(lambda: metric(server.metrics_address, "calls_total"))
            assert metric(server.metrics_address, "calls_total", code="RESOURCE_EXHAUSTED") == 1


def test_cors_is_only_for_the_named_origins(get):
    preflight = {"Access_Control_Request_Method": "GET", "Origin": "https://a.test"}
    assert not any(name.startswith("Access-") for name in get(SMALL_URL, "OPTIONS", **preflight).headers)
    with serving(cors_origins="HTTPS://A.test:443/, http://b.test:81") as server:
        for origin, allowed in (
            ("https://a.test",) * 2,
            ("http://b.test:81",) * 2,
            ("http://a.test", None),
            ("", None),
        ):
            for path in (SMALL_URL, "/absent"):
                headers = ask(server.http_address, path, Origin=origin).headers
                assert (headers["Access-Control-Allow-Origin"], headers["Vary"]) == (allowed, "Origin")
    for origin in ("a.test", "https://a.test/page", "null"):
        with pytest.raises(InvalidArgument, match="cors_origins"):
            Server(cors_origins=origin)


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_drain_finishes_downloads_and_says_so(local, processes):
    with ServerProcess(HTTP, f"--processes={processes}") as server:
        probes = [(address, "/readyz") for address in (server.http_address, server.metrics_address)]
        assert [ask(*probe).status for probe in probes] == [200, 200]
        assert {ask(server.metrics_address, path).status for path in ("/", "/healthz", "/metrics/x")} == {404}
        with opened(server.http_address, "/v1/uniform.bin?shape=32Mi&seed=1") as response:
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: len(server.logged("stopping")) == processes)
            if processes > 1:  # the idle one closes its port at once
                wait_until(lambda: len(psutil.Process(server.process.pid).children()) == 1)
            assert [ask(*probe).status for probe in probes] == [503, 503]
            assert ask(server.http_address, "/healthz").status == 200
            late = ask(server.http_address, SMALL_URL)
            assert (late.status, late.headers["Connection"]) == (200, "close")
            assert response.read() == local.uniform(2**25, seed=1).tobytes()
        assert server.process.wait(60) == 0
    assert not server.complaints()


def test_the_grace_period_ends_a_download():
    with ServerProcess(HTTP, "--grace=200ms") as server, opened(server.http_address, ENDLESS_URL):
        server.process.terminate()
        assert server.process.wait(60) == 0
    assert not server.complaints()


@pytest.mark.slow
def test_a_huge_file_takes_constant_memory(local):
    with ServerProcess(HTTP) as server:
        ask(server.http_address, "/v1/uniform.bin?shape=4M&seed=1")
        before, digest = server.memory("VmHWM"), hashlib.sha256()
        with opened(server.http_address, "/v1/uniform.bin?shape=256Mi&seed=1") as response:
            while piece := response.read(2**20):
                digest.update(piece)
        assert server.memory("VmHWM") - before < 2**24
        wait_until_idle(server)
    assert digest.digest() == hashlib.sha256(local.uniform(2**28, seed=1)).digest()
