"""Limits, fair shares and cancellation, with a device that the test can pause."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from google.rpc import error_details_pb2, status_pb2

import tensorgen
from tensorgen import ResourceExhausted, Uniform
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen_server import LocalClient, Server
from tests.support.devices import ScriptedDevice
from tests.support.processes import metric, wait_until, wait_until_idle
from tests.support.raw import health, raw_stub

ENDLESS = pb.UniformRequest(shape=[10**11], seed=1)


@contextlib.contextmanager
def serving(**settings):
    """A server, its client and its scripted device. At the end, everything must have been given back."""
    device = ScriptedDevice()
    with Server(backends="cpu", devices=[device], metrics_listen="127.0.0.1:0", grace=0, **settings) as server:
        device.fills.clear()
        with server.client(timeout=120, retry=tensorgen.Retry(rounds=1)) as client:
            try:
                yield server, client, device
            finally:
                device.running.set()
            wait_until_idle(server)
            assert not device.open_cursors


@pytest.mark.parametrize(
    ("limit", "most", "allowed", "refused"),
    [
        ("max_memory", 8_000_000, {"shape": 9, "select": [0] * 300_000}, {"shape": 9, "select": [0] * 400_000}),
        ("max_response_bytes", 4000, {"shape": 1000}, {"shape": 1001}),
        ("max_request_bytes", 9000, {"shape": 9, "select": [0] * 1000}, {"shape": 9, "select": [0] * 1200}),
        ("max_request_bytes", 9000, {"shape": 9}, {"shape": 9, "select": np.zeros(10**6, int)}),
        (
            "max_skip",
            1000,
            {"shape": 2000, "select": 1000, "profile": "numpy", "dtype": "int8"},
            {"shape": 2000, "select": 1001, "profile": "numpy", "dtype": "int8"},
        ),
        (
            "max_memory",
            3200,
            {"shape": 100, "select": np.s_[::-1], "profile": "torch"},
            {"shape": 101, "select": np.s_[::-1], "profile": "torch"},
        ),
    ],
)
def test_a_limit_is_named_and_waiting_is_not_suggested(limit, most, allowed, refused):
    with serving(**{limit: most}) as (_, client, _):
        client.uniform(**allowed)
        with pytest.raises(ResourceExhausted, match=limit.replace("_", "-")) as caught:
            client.uniform(**refused)
        assert (caught.value.field, caught.value.retry_after) == (limit, None)


def test_overload_is_refused_with_a_hint_and_then_recovers(client):
    with serving(max_streams=3, max_queue=0) as (server, limited, device), ThreadPoolExecutor(3) as threads:
        device.running.clear()
        calls = [threads.submit(limited.uniform, 9, seed=1, device="fake") for _ in range(3)]
        wait_until(lambda: metric(server.metrics_address, "streams") == 3)
        with pytest.raises(ResourceExhausted, match="--max-streams=3") as caught:
            limited.uniform(9)
        assert caught.value.retry_after == 1
        with raw_stub(server.address) as stub, pytest.raises(grpc.RpcError) as raw:
            list(stub.Uniform(ENDLESS))
        details = status_pb2.Status.FromString(dict(raw.value.trailing_metadata())["grpc-status-details-bin"]).details
        assert any(detail.Is(error_details_pb2.RetryInfo.DESCRIPTOR) for detail in details)
        assert health(server.address) == "SERVING"
        with tensorgen.Client([server.address, client._replicas.targets[0]]) as balanced:
            assert [balanced.uniform(9).size for _ in range(4)] == [9] * 4  # a busy replica is passed over
        device.running.set()
        assert {call.result().tobytes() for call in calls} == {limited.uniform(9, seed=1).tobytes()}


def test_memory_is_reserved_while_a_shuffle_is_held():
    with serving(max_memory="100MB") as (server, client, _):
        recipe, other = (tensorgen.Randperm(15_000_000, seed=seed, profile="torch") for seed in (1, 2))
        with client.stream(recipe):
            assert metric(server.metrics_address, "memory_reserved_bytes") == 60_000_000
            with pytest.raises(ResourceExhausted, match="--max-memory") as caught:
                client.fetch(other, select=0)
            assert caught.value.retry_after
        wait_until_idle(server)
        client.fetch(other, select=0)


def test_the_local_client_has_limits_too():
    with pytest.raises(ResourceExhausted, match="--max-memory=1000"):
        LocalClient(max_memory=1000).randperm(251, profile="torch")


def test_calls_share_a_device_step_by_step_and_a_paused_device_holds_up_no_other():
    with serving() as (server, client, device), ThreadPoolExecutor(2) as threads:
        device.running.clear()
        calls = [threads.submit(client.uniform, 2**22, seed=seed, device="fake") for seed in (1, 2)]
        wait_until(lambda: device.waiting.is_set() and metric(server.metrics_address, "queue_depth") == 1)
        assert client.uniform(10**6).size == 10**6
        device.running.set()
        assert all(call.result().size for call in calls)
        half = device.fills[: len(device.fills) // 2]
        assert len(list(itertools.groupby(half))) >= 6
        assert set(half) == {1, 2}


def test_the_next_chunk_is_made_while_one_waits_but_no_more():
    with serving() as (server, _, device), raw_stub(server.address, [("grpc.http2.bdp_probe", 0)]) as stub:
        call, fills_per_chunk = stub.Uniform(pb.UniformRequest(shape=[10**11], device="fake")), 2**19 // 2**14
        wait_until(lambda: len(device.fills) >= 2 * fills_per_chunk)
        call.cancel()
        wait_until_idle(server)
        assert len(device.fills) <= 5 * fills_per_chunk


@pytest.mark.parametrize("timeout", [None, 0.5])
def test_work_stops_when_a_call_is_cancelled_or_late(timeout):
    with serving() as (server, _, device), raw_stub(server.address) as stub:
        device.running.clear()
        device.memory = 1000
        call = stub.Uniform(pb.UniformRequest(shape=[10**11], device="fake"), timeout=timeout, wait_for_ready=True)
        assert device.waiting.wait(60)
        if timeout is None:
            call.cancel()
        code = "DEADLINE_EXCEEDED" if timeout else "CANCELLED"
        wait_until(lambda: metric(server.metrics_address, "calls_total", code=code))
        assert metric(server.metrics_address, "memory_reserved_bytes") == 1000  # until its step has ended
        device.running.set()
        wait_until_idle(server)
        assert len(device.fills) == 1


def test_long_work_blocks_no_other_call_and_can_be_cancelled():
    with serving(max_skip=10**15) as (server, client, _), raw_stub(server.address) as stub:
        last = {"axes": [{"index": -1}]}
        calls = [
            stub.Normal(pb.NormalRequest(shape=[10**14], profile="PROFILE_NUMPY", selection=last)),
            stub.Randperm(pb.RandpermRequest(n=10**8, profile="PROFILE_JAX", selection=last)),
        ]
        wait_until(lambda: metric(server.metrics_address, "streams") == 2)
        assert client.uniform(2 * 10**6).size
        assert all(call.cancel() for call in calls)


def test_the_clients_timeout_is_deadline_exceeded():
    with serving() as (server, _, device), server.client(timeout=0.3) as client:
        device.running.clear()
        with pytest.raises(tensorgen.DeadlineExceeded, match=r"timeout=0\.3"):
            client.uniform(9, device="fake")


def test_a_stalled_reader_loses_its_slot_and_is_told_why():
    with serving(stall_timeout=0.3) as (server, client, _):
        stream = client.stream(Uniform(10**11))
        wait_until(lambda: not metric(server.metrics_address, "streams"))
        assert metric(server.metrics_address, "memory_reserved_bytes") > 2**21  # the message that gRPC still holds
        with pytest.raises(ResourceExhausted, match=r"--stall-timeout=0\.3"):
            list(itertools.islice(stream, 1000))
