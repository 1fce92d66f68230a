"""Callers that are slow to send a request, or to read its answer."""

import asyncio
import contextlib
import queue
import socket
import struct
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
    """Whether a call gets a slot without waiting for one."""
    client = tensorgen.Client(client._replicas.targets, retry=Retry(rounds=1))
    with client, contextlib.suppress(ResourceExhausted):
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


def test_an_unread_stream_is_evicted_and_resumes_when_it_is_read(local):
    with serving(max_streams=2, give_way_after=0.2) as (server, client), server.client() as other:
        streams = [client.stream(recipe) for recipe in LONG]
        wait_until(lambda: is_served(other))
        assert metric(server.metrics_address, "streams") == 1  # no more are evicted than necessary
        for stream, recipe in zip(streams, LONG, strict=True):
            assert_same(np.concatenate(list(stream)), local.fetch(recipe))
        assert metric(server.metrics_address, "calls_total", code="UNAVAILABLE") == 1


def test_streams_that_outnumber_the_slots_all_arrive(local):
    async def main(address):
        async with tensorgen.AsyncClient(address, timeout=120) as client:
            streams = [await client.stream(recipe) for recipe in LONG]
            for stream, recipe in zip(streams, LONG, strict=True):
                assert_same(np.concatenate([chunk async for chunk in stream]), local.fetch(recipe))

    with serving(max_streams=1, give_way_after=0.2) as (server, _):
        asyncio.run(main(server.address))


@pytest.mark.parametrize(("size", "messages_read"), [(2**26, 1), (2**26, 0), (2**15, 0)])
def test_a_plain_client_is_told_how_to_go_on(size, messages_read):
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


def test_an_unread_shuffle_is_evicted_for_its_memory(local):
    recipe = tensorgen.Randperm(6_000_000, seed=1, profile="torch")
    with serving(max_memory="40MB", give_way_after=0.2) as (_, client), client.stream(recipe) as stream:
        assert_same(client.fetch(recipe.with_seed(2)), local.fetch(recipe.with_seed(2)))
        assert_same(np.concatenate(list(stream)), local.fetch(recipe))


def test_late_requests_reserve_the_maximum_once_others_wait_to_be_read_or_else_are_refused():
    with serving(max_request_bytes="1MiB", max_memory="4MiB") as (server, client), contextlib.ExitStack() as stack:
        late = []

        def add_late_call():
            late.append(stack.enter_context(held_back(server.address, f"/{SERVICE}/Fetch")))
            wait_until(lambda: metric(server.metrics_address, "streams") == len(late))

        for _ in range(4):
            add_late_call()
        assert metric(server.metrics_address, "memory_reserved_bytes") == 0
        assert is_served(client)
        assert metric(server.metrics_address, "memory_reserved_bytes") == 3 * 2**20
        add_late_call()
        assert is_served(client)
        refused, _ = late.pop(1)
        assert refused.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        assert dict(refused.trailing_metadata())["tensorgen-retry-after-ms"] == "1000"
        for call, request in late:
            request.put(FETCH)
            assert pb.FetchResponse.FromString(call.result()).data == np.arange(3, dtype="f4").tobytes()


def test_an_unread_fetch_holds_its_slot_until_it_is_evicted_and_still_arrives(local):
    request = pb.FetchRequest(uniform={"shape": [2**18], "seed": 1}).SerializeToString()
    with (
        serving(max_streams=1, give_way_after=0.5) as (server, client),
        grpc.insecure_channel(server.address, NARROW_WINDOW) as channel,
    ):
        unread = channel.unary_stream(f"/{SERVICE}/Fetch")(request, timeout=60)
        wait_until(
            lambda: metric(server.metrics_address, "calls_total") == metric(server.metrics_address, "streams") == 1
        )
        wait_until(lambda: is_served(client))
        assert metric(server.metrics_address, "memory_reserved_bytes") > 2**21
        assert pb.FetchResponse.FromString(*unread).data == local.uniform(2**18, seed=1).tobytes()


def test_a_client_may_send_4_mib_before_it_is_read(server):
    with socket.create_connection(("127.0.0.1", server.port)) as link:
        link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        with link.makefile("rb") as frames:
            http2_settings = dict(struct.iter_unpack(">HI", frames.read(int.from_bytes(frames.read(9)[:3], "big"))))
    assert http2_settings[4] == 4 * 2**20  # SETTINGS_INITIAL_WINDOW_SIZE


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
    with contextlib.ExitStack() as stack:
        calls = [stack.enter_context(held_back(server.address, method))[0] for _ in range(4)]
        (refused,) = wait_until(lambda: health(server.address) == "SERVING" and [call for call in calls if call.done()])
        assert refused.code() is grpc.StatusCode.UNAVAILABLE


def test_reflection_streams_may_stay_open_between_questions_and_reserve_nothing():
    with serving() as (server, _), grpc.insecure_channel(server.address) as channel:
        stub, queues = reflection_pb2_grpc.ServerReflectionStub(channel), [queue.SimpleQueue() for _ in range(2)]
        calls = [stub.ServerReflectionInfo(iter(questions.get, None), timeout=120) for questions in queues]
        for call, questions in 2 * list(zip(calls, queues, strict=True)):
            time.sleep(0.05)
            assert health(server.address) == "SERVING"
            assert metric(server.metrics_address, "memory_reserved_bytes") == 0
            questions.put(reflection_pb2.ServerReflectionRequest(list_services=""))
            assert SERVICE in [service.name for service in next(call).list_services_response.service]
        for call, questions in zip(calls, queues, strict=True):
            questions.put(None)
            assert list(call) == []
