"""Callers have names, and share the slots fairly."""

import asyncio
import contextlib
import http.client
import os
import ssl

import grpc
import pytest

import tensorgen
from tensorgen import InvalidArgument, ResourceExhausted, Retry, Tls
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen_server.engine.limits import Limits, Reservation
from tensorgen_server.engine.queue import SlotQueue
from tensorgen_server.service.security.tokens import Tokens
from tensorgen_server.settings import Settings
from tests.support.certificates import issue, mount
from tests.support.clients import in_event_loop
from tests.support.fleet import ENDLESS
from tests.support.http import ENDLESS_URL, SMALL_URL, ask, opened, serving
from tests.support.processes import ServerProcess, metric, scrape, wait_until, wait_until_idle
from tests.support.raw import joined, raw_stub


@pytest.fixture
def tokens(tmp_path):
    mount(tmp_path, "..1", alice=b"a-old\na\n", bob=b"\xef\xbb\xbfb\r\n", **{'c"\\arol': b"c"})
    return tmp_path


def bearer(token):
    return [("authorization", f"Bearer {token}"), ("tensorgen-max-wait-ms", "0")]


def test_logs_and_metrics_name_the_caller(tokens):
    with ServerProcess("--token-file", tokens, "--log-level=debug", "--http-listen=127.0.0.1:0") as server:
        with raw_stub(server.address) as stub:
            for token in ("a", "a-old", "c", "unknown"):
                stub.Fetch.future(pb.FetchRequest(normal={}), metadata=bearer(token)).code()
            stub.Fetch.future(pb.FetchRequest(randperm={"n": -1}), metadata=bearer("b")).code()
        ask(server.http_address, SMALL_URL, Authorization="Bearer b")
        lines = wait_until(lambda: len(found := server.logged('"call"')) == 6 and found)
        counts = [
            metric(server.metrics_address, "calls_total", caller=name) for name in ("alice", "bob", 'c"\\arol', "")
        ]
        assert counts == [2, 2, 1, 1]
        assert metric(server.metrics_address, "sent_bytes_total", caller="bob") == 12
    assert [(line["caller"], line["protocol"], line["operation"], line["code"]) for line in lines[1:]] == [
        ("alice", "grpc", "normal", "OK"),
        ('c"\\arol', "grpc", "normal", "OK"),
        ("", "grpc", "fetch", "UNAUTHENTICATED"),
        ("bob", "grpc", "randperm", "INVALID_ARGUMENT"),
        ("bob", "http", "uniform", "OK"),
    ]
    assert {line["peer"].rpartition(":")[0] for line in lines} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("CN=trainer,OU=Vision,O=Acme,C=DE", None),
        (r"CN=a\,b\+c \"d\",DC=x,UID=7,L=y,ST=z", None),
        ("CN=a+OU=b", "OU=b+CN=a"),
        (r"CN=\#é\ ", r"CN=\#\C3\A9\ "),
    ],
)
def test_a_certificates_subject_is_the_caller_but_no_label(tmp_path, caplog, given, shown):
    authority = issue(tmp_path, "ca")
    issue(tmp_path, "server", authority)
    issue(tmp_path, "client", authority, given)
    ca, cert, key = (tmp_path / name for name in ("ca.pem", "client.pem", "client.key"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(ca)
    tls.load_cert_chain(cert, key)
    caplog.set_level("DEBUG", "tensorgen_server.calls")
    with serving(tls_cert=tmp_path / "server.pem", tls_key=tmp_path / "server.key", tls_client_ca=ca) as server:
        server.client(tls=Tls(ca, cert, key)).uniform(3)
        ask(server.http_address, SMALL_URL, tls=tls)
        wait_until(lambda: metric(server.metrics_address, "calls_total") == 2)
        assert "CN=" not in scrape(server.metrics_address)
    assert [record.facts["caller"] for record in caplog.records if record.msg == "call"] == [shown or given] * 2


def known(tokens):
    def name_of(token):
        with contextlib.suppress(tensorgen.Unauthenticated):
            return tokens.caller_of(f"Bearer {token}")

    tokens.check()
    tokens.check()
    return [name_of(token) for token in "abc"]


def test_callers_come_and_go_with_their_files(tmp_path):
    (tmp_path / "alice").write_text("a")
    for other in ("alice~", ".alice.swp", "#alice#"):
        (tmp_path / other).write_text("c")
    (tmp_path / "folder").mkdir()
    tokens = Tokens(str(tmp_path))
    assert known(tokens) == ["alice", None, None]
    (tmp_path / "bob").write_text("b")
    assert known(tokens) == ["alice", "bob", None]
    (tmp_path / "alice").write_text("")
    assert known(tokens) == [None, "bob", None]
    (tmp_path / "bob").unlink()
    assert known(tokens) == [None, None, None]


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({}, "a file of tokens for each caller"),
        ({"alice": "a", "bob": "a"}, "alice has one of them"),
        ({"alice": "a b"}, "without spaces"),
        ({os.fsdecode(b"\xff"): "a"}, "printable UTF-8"),
    ],
)
def test_a_bad_folder_is_refused(tmp_path, files, complaint):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InvalidArgument, match=complaint):
        Tokens(str(tmp_path))


def streams(stack, server, token, count, request=ENDLESS):
    """Those of so many streams that the server starts at once. Each has a connection of its own."""
    calls = [
        stack.enter_context(raw_stub(server.address)).Uniform(request, metadata=bearer(token)) for _ in range(count)
    ]
    started = []
    for call in calls:
        with contextlib.suppress(grpc.RpcError):
            started.append((next(call).data, call))
    return started


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_one_caller_cannot_lock_out_another_and_loses_nothing(tokens, local, processes):
    flags = "--max-streams=8", "--give-way-after=0", "--http-listen=127.0.0.1:0", f"--processes={processes}"
    with ServerProcess("--token-file", tokens, *flags) as server:
        with contextlib.ExitStack() as stack:
            alices = streams(stack, server, "a", 8, pb.UniformRequest(shape=[2**24], seed=1))
            assert (len(alices), streams(stack, server, "a-old", 4)) == (8, [])
            with tensorgen.Client(server.address, token="b", retry=Retry(rounds=1)) as bob:
                assert bob.uniform(3, seed=1).tobytes() == local.uniform(3, seed=1).tobytes()
            assert (
                ask(server.http_address, SMALL_URL, Authorization="Bearer b", tensorgen_max_wait_ms="0").status == 200
            )
            wait_until(lambda: metric(server.metrics_address, "streams") == 8)

            held = [streams(stack, server, token, 1) for token in "bbbbbccc"]
            assert list(map(len, held)) == [1, 1, 1, 1, 0, 1, 1, 0]  # a half, and then a third
            assert metric(server.metrics_address, "caller_streams", caller="bob") == 4
            assert metric(server.metrics_address, "streams_limit") == 8
            assert metric(server.metrics_address, "memory_reserved_bytes") == 6 * 6 * 2**20
            expected = local.uniform(2**24, seed=1).tobytes()
            assert all(first + joined(call) == expected for first, call in alices)
        wait_until_idle(server)


def test_callers_without_names_are_told_apart_by_address():
    with (
        serving(max_streams=2, max_queue=0, give_way_after=0) as server,
        opened(server.http_address, ENDLESS_URL),
        opened(server.http_address, ENDLESS_URL),
        contextlib.closing(http.client.HTTPConnection(server.http_address, source_address=("127.0.0.2", 0))) as other,
    ):
        assert ask(server.http_address, SMALL_URL).status == 429
        other.request("GET", SMALL_URL)
        assert other.getresponse().status == 200


class Desk:
    """A queue with no server. Callers are numbers."""

    def __init__(self, **settings):
        self.limits = Limits(Settings.checked(**settings))
        self.queue, self.admitted, self.refused, self._tasks = SlotQueue(self.limits), [], [], []

    async def arrive(self, *callers):
        async def call(reservation):
            try:
                await self.queue.take_slot(reservation, None)
                self.admitted.append(reservation)
            except ResourceExhausted:
                self.refused.append(reservation.caller)

        for caller in callers:
            reservation = Reservation(self.limits)
            reservation.caller = caller
            self._tasks.append(asyncio.ensure_future(call(reservation)))
        await asyncio.sleep(0.01)

    async def finish(self, position):
        self.admitted[position].close()
        self.queue.advance()
        await asyncio.sleep(0.01)

    def holders(self):
        return sorted(each.caller for each in self.admitted if each.has_slot)


@in_event_loop
async def test_two_busy_callers_end_with_half_each():
    desk = Desk(max_streams=4)
    await desk.arrive(*[1] * 20, *[2] * 20)
    assert desk.holders() == [1, 1, 1, 1, 2, 2]
    for position in range(12):
        await desk.finish(position)
        assert position < 1 or desk.holders() == [1, 1, 2, 2]


@in_event_loop
async def test_more_callers_than_slots_take_turns():
    desk = Desk(max_streams=1)
    await desk.arrive(1, 1, 1, 1, 2, 2, 3)
    for position in range(7):
        await desk.finish(position)
    assert [each.caller for each in desk.admitted] == [1, 1, 2, 3, 1, 2, 1]
    assert desk.limits.memory.taken == desk.limits.streams.taken == len(desk.queue) == 0


@in_event_loop
async def test_one_caller_cannot_keep_the_queue_to_itself():
    desk = Desk(max_streams=1, max_queue=4)
    await desk.arrive(*[1] * 6)
    await desk.arrive(2, 2, 2)
    assert (sorted(desk.refused), len(desk.queue), desk.limits.memory.taken) == ([1, 1, 1, 2], 4, 4 * 2**20)


@in_event_loop
async def test_extra_slots_stay_inside_max_memory():
    desk = Desk(max_streams=8, max_memory="13MiB", max_queue=0)
    await desk.arrive(*[1] * 8, 2, 2, 2)
    assert (desk.holders().count(2), desk.refused) == (2, [2])
