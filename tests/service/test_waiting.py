"""Callers that are slow to send a request, or to read its answer."""

import asyncio
import contextlib
import queue
import socket
import struct
import threading
import time

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

import tensorgen
from tensorgen import ResourceExhausted, Retry, Uniform
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.wire.schema import SERVICE
from tensorgen_server import Server
from tensorgen_server.service import copier, gate
from tests.support.processes import metric, wait_until, wait_until_idle
from tests.support.raw import NARROW_WINDOW, health, raw_stub
from tests.support.strategies import assert_same

LONG = [Uniform(2**24, seed=seed) for seed in range(2)]
FETCH = pb.FetchRequest(linspace={"stop": 2, "num": 3}).SerializeToString()


@contextlib.contextmanager
def serving(**settings):
    with Server(backends="cpu", metrics_listen="127.0.0.1:0", grace=0, **settings) as server:
        with server.client(timeout=120) as client:
            yield server, client
        wait_until_idle(server)


def is_served(client):
    with contextlib.suppress(ResourceExhausted):
        return client.linspace(0, 2, 3).tolist() == [0, 1, 2]


@contextlib.contextmanager
def held_back(address, method):
    """A call whose request is sent only when it is put on the queue."""
    request = queue.SimpleQueue()
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        call = channel.stream_unary(method).future(iter(request.get, None), timeout=120)
        try:
            yield call, request
        finally:
            request.put(None)


def test_an_unread_stream_gives_way_and_resumes_when_it_is_read(local):
    with serving(max_streams=2, give_way_after=0.2) as (server, client), server.client() as other:
        streams = [client.stream(recipe) for recipe in LONG]
        wait_until(lambda: is_served(other))
        assert metric(server.metrics_address, "streams") == 1  # no more give way than need to
        for stream, recipe in zip(streams, LONG, strict=True):
            assert_same(np.concatenate(list(stream)), local.fetch(recipe))
        assert metric(server.metrics_address, "calls_total", code="UNAVAILABLE") == 1


def test_streams_that_outnumber_the_slots_all_arrive(local):
    async def main(address):
        async with tensorgen.AsyncClient(address, timeout=120) as client:
            streams = []
            for recipe in LONG:
                while len(streams) <= LONG.index(recipe):
                    with contextlib.suppress(ResourceExhausted):
                        streams.append(await client.stream(recipe))
            for stream, recipe in zip(streams, LONG, strict=True):
                assert_same(np.concatenate([chunk async for chunk in stream]), local.fetch(recipe))

    with serving(max_streams=1, give_way_after=0.2) as (server, _):
        asyncio.run(main(server.address))


@pytest.mark.parametrize(("size", "messages_read"), [(2**26, 1), (2**26, 0), (2**15, 0)])
def test_a_stock_client_is_told_how_to_go_on(size, messages_read):
    with (
        serving(max_streams=1, give_way_after=0.5) as (server, client),
        raw_stub(server.address, NARROW_WINDOW) as stub,
    ):
        call = stub.Uniform(pb.UniformRequest(shape=[size], seed=1), timeout=60)
        for _ in range(messages_read):
            next(call)
        wait_until(lambda: metric(server.metrics_address, "streams") == 1)
        wait_until(lambda: is_served(client))
        with pytest.raises(grpc.RpcError, match="resume it at the offset reached") as caught:
            list(call)
        assert caught.value.code() is grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize(
    "settings", [{"max_streams": 2, "give_way_after": 0.05}, {"max_streams": 1, "give_way_after": 0}]
)
def test_a_stream_keeps_its_slot_unless_that_is_wanted_and_may_be_taken(local, settings):
    with serving(**settings) as (server, client), server.client(retry=Retry(rounds=1)) as reader:
        stream = reader.stream(LONG[0])
        time.sleep(0.3)
        assert bool(is_served(client)) == (settings["max_streams"] == 2)
        assert_same(np.concatenate(list(stream)), local.fetch(LONG[0]))


def test_an_unread_shuffle_gives_way_for_its_memory():
    recipe = tensorgen.Randperm(6_000_000, seed=1, profile="torch")
    with serving(max_memory="40MB", give_way_after=0.2) as (_, client), client.stream(recipe) as stream:

        def whole():
            with contextlib.suppress(ResourceExhausted):
                return [client.fetch(recipe)]

        (expected,) = wait_until(whole)
        assert_same(np.concatenate(list(stream)), expected)


def test_a_late_request_is_admitted_as_the_largest_and_holds_no_slot():
    with (
        serving(max_streams=1, max_request_bytes="1MiB", max_memory="4MiB") as (server, client),
        held_back(server.address, f"/{SERVICE}/Fetch") as (first, request),
    ):
        wait_until(lambda: metric(server.metrics_address, "memory_reserved_bytes") == 3 * 2**20)
        assert is_served(client)
        with held_back(server.address, f"/{SERVICE}/Fetch") as (second, _):
            assert second.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
            assert dict(second.trailing_metadata())["tensorgen-retry-after-ms"] == "1000"
        wait_until(lambda: metric(server.metrics_address, "calls_total", code="RESOURCE_EXHAUSTED") == 1)
        request.put(FETCH)
        assert pb.FetchResponse.FromString(first.result()).data == np.arange(3, dtype="f4").tobytes()


@pytest.fixture
def copying(monkeypatch):
    """Gives a context in which a late request has arrived, and is being copied."""
    has_begun, may_end, resume = threading.Event(), threading.Event(), copier._resume

    def slowly(reading):
        outcome = resume(reading)
        if outcome == FETCH:
            has_begun.set()
            assert may_end.wait(60)
        return outcome

    @contextlib.contextmanager
    def copying(server):
        with held_back(server.address, f"/{SERVICE}/Fetch") as (call, request):
            wait_until(lambda: metric(server.metrics_address, "memory_reserved_bytes"))
            request.put(FETCH)
            assert has_begun.wait(60)
            try:
                yield call
            finally:
                may_end.set()
            if not call.cancelled():
                assert pb.FetchResponse.FromString(call.result()).data == np.arange(3, dtype="f4").tobytes()

    monkeypatch.setattr(copier, "_resume", slowly)
    return copying


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_others_are_served_while_a_late_request_is_copied_and_its_memory_stays_reserved(copying, is_cancelled):
    with serving(max_request_bytes="1MiB") as (server, other), copying(server) as call:
        if is_cancelled:
            call.cancel()
            time.sleep(0.1)
        assert health(server.address) == "SERVING"
        assert other.linspace(0, 3, 4).tolist() == [0, 1, 2, 3]
        assert metric(server.metrics_address, "memory_reserved_bytes") == 3 * 2**20


def test_no_request_of_unknown_size_is_read_beside_a_large_copy_while_memory_is_short(copying):
    request = pb.FetchRequest(linspace={"stop": 3, "num": 4}).SerializeToString()
    with (
        serving(max_request_bytes="1MiB", max_memory="4MiB") as (server, other),
        grpc.insecure_channel(server.address, [("grpc.use_local_subchannel_pool", 1)]) as channel,
    ):
        fetch = channel.unary_unary(f"/{SERVICE}/Fetch", response_deserializer=pb.FetchResponse.FromString)
        with copying(server):
            assert fetch.future(request, timeout=0.3).code() is grpc.StatusCode.DEADLINE_EXCEEDED
            waiting = fetch.future(request, timeout=120)
            assert other.linspace(0, 3, 4).tolist() == [0, 1, 2, 3]
        assert waiting.result().data == np.arange(4, dtype="f4").tobytes()


def test_a_late_health_check_is_not_copied_beside_a_large_request(copying):
    with serving() as (server, _), held_back(server.address, "/grpc.health.v1.Health/Check") as (check, request):
        with copying(server):
            time.sleep(0.1)
            request.put(b"")
            with pytest.raises(grpc.FutureTimeoutError):
                check.result(0.3)
        assert check.code() is grpc.StatusCode.OK


def test_the_sdk_announces_a_large_request_which_is_then_refused_unread(monkeypatch):
    monkeypatch.setattr(gate, "_PATIENCE", 999)  # so that no request is ever found late
    indices = np.zeros(2**20 + 1, int)
    with serving(max_memory="100MiB") as (_, client):
        assert client.uniform(9, select=indices).size == indices.size
        with client.stream(tensorgen.Randperm(2**23, profile="torch")):  # which holds 32 MiB
            assert client.uniform(9, select=indices[: 2**19]).size == 2**19
            with pytest.raises(ResourceExhausted, match="the call needs 100,663,296"):
                client.uniform(9, select=indices)


def test_a_new_connection_of_the_sdk_need_not_queue_behind_unknown_requests(monkeypatch):
    monkeypatch.setattr(gate, "_PATIENCE", 999)  # so that the single place stays taken

    def stock_call_waits():
        with grpc.insecure_channel(server.address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
            call = channel.unary_unary(f"/{SERVICE}/Fetch").future(FETCH, timeout=0.5)
            return call.code() is grpc.StatusCode.DEADLINE_EXCEEDED

    with serving(max_memory="100MiB") as (server, client), held_back(server.address, f"/{SERVICE}/Fetch"):
        wait_until(stock_call_waits)
        assert is_served(client)


def test_the_queue_behind_a_refused_request_is_cut_short():
    settings = {"max_streams": 1, "max_request_bytes": "1MiB", "max_memory": "4MiB"}  # so 15 windows may queue
    with serving(**settings) as (server, client), contextlib.ExitStack() as stack:
        stack.enter_context(held_back(server.address, f"/{SERVICE}/Fetch"))
        wait_until(lambda: metric(server.metrics_address, "memory_reserved_bytes"))
        channel, requests = stack.enter_context(grpc.insecure_channel(server.address)), queue.SimpleQueue()
        fetch = channel.stream_unary(f"/{SERVICE}/Fetch")
        calls = [fetch.future(iter(requests.get, None), timeout=120, wait_for_ready=True) for _ in range(200)]
        endings = {call.code().name for call in calls}
        for _ in calls:
            requests.put(None)
        assert endings == {"RESOURCE_EXHAUSTED", "UNAVAILABLE"}
        assert is_served(client)


@pytest.mark.parametrize(
    ("max_memory", "max_streams", "kibibytes"),
    [
        ("1MiB", 256, 64),
        ("128MiB", 8, 128),
        ("128MiB", 256, 512),
        ("1GiB", 8, 1024),
        ("1GiB", 256, 4096),
        ("1TiB", 8, 8192),
    ],
)
def test_the_window_for_requests_follows_the_limits(max_memory, max_streams, kibibytes):
    with (
        serving(max_memory=max_memory, max_streams=max_streams) as (server, _),
        socket.create_connection(("127.0.0.1", server.port)) as link,
    ):
        link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        with link.makefile("rb") as frames:
            http2_settings = dict(struct.iter_unpack(">HI", frames.read(int.from_bytes(frames.read(9)[:3], "big"))))
    assert http2_settings[4] == (kibibytes + 4) * 1024  # SETTINGS_INITIAL_WINDOW_SIZE


def test_a_request_that_never_comes_ends_its_call():
    with serving(stall_timeout=0.2) as (server, _):
        with held_back(server.address, f"/{SERVICE}/Fetch") as (call, _):
            assert "the request did not arrive: the limit is --stall-timeout" in call.details()
        with held_back(server.address, f"/{SERVICE}/Fetch") as (call, request):
            request.put(None)
            assert (call.code(), "one message" in call.details()) == (grpc.StatusCode.INVALID_ARGUMENT, True)


def test_a_late_health_check_is_answered_unless_it_holds_up_another(server):
    method = "/grpc.health.v1.Health/Check"
    with held_back(server.address, method) as (call, request):
        time.sleep(0.1)
        request.put(b"")
        assert health_pb2.HealthCheckResponse.FromString(call.result()).status == health_pb2.HealthCheckResponse.SERVING
    with held_back(server.address, method) as (call, _):
        wait_until(lambda: health(server.address) == "SERVING" and call.done())
        assert call.code() is grpc.StatusCode.UNAVAILABLE


def test_reflection_streams_may_stay_open_between_questions(server):
    with grpc.insecure_channel(server.address) as channel:
        stub, queues = reflection_pb2_grpc.ServerReflectionStub(channel), [queue.SimpleQueue() for _ in range(2)]
        calls = [stub.ServerReflectionInfo(iter(questions.get, None), timeout=120) for questions in queues]
        for call, questions in 2 * list(zip(calls, queues, strict=True)):
            time.sleep(0.05)
            questions.put(reflection_pb2.ServerReflectionRequest(list_services=""))
            assert SERVICE in [service.name for service in next(call).list_services_response.service]
        for call, questions in zip(calls, queues, strict=True):
            questions.put(None)
            assert list(call) == []
