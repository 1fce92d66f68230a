"""Calls wait for a busy or absent server instead of failing."""

import asyncio
import contextlib
import time

import grpc
import numpy as np
import pytest

import tensorgen
from benchmarks.fleet.sockets import free_port
from tensorgen import Choice, ResourceExhausted, Retry, Uniform
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen_server import Server
from tests.support.clients import Driven, both_clients, in_event_loop, until
from tests.support.devices import ScriptedDevice
from tests.support.fleet import occupied
from tests.support.processes import ROOT, ServerProcess, metric, wait_until, wait_until_idle
from tests.support.raw import raw_stub
from tests.support.strategies import assert_same


def small(seed=1, **fields):
    return pb.FetchRequest(uniform={"shape": [3], "seed": seed, **fields})


@contextlib.contextmanager
def serving(**settings):
    settings = {"max_streams": 1, "give_way_after": 0, "metrics_listen": "127.0.0.1:0", "grace": 0} | settings
    with Server(backends="cpu", **settings) as server:
        yield server
        wait_until_idle(server)


def waiting(server):
    return metric(server.metrics_address, "waiting_calls")


def test_plain_calls_wait_in_order_and_a_cancelled_one_leaves(local):
    device = ScriptedDevice()
    with serving(devices=[device]) as server, raw_stub(server.address) as stub:
        device.fills.clear()
        with occupied(server):
            calls = []
            for seed in range(5):
                calls.append(stub.Fetch.future(small(seed, device="fake")))
                wait_until(lambda: waiting(server) == len(calls))
            assert metric(server.metrics_address, "memory_reserved_bytes") == 5 * 2**20
            calls.pop(2).cancel()
            wait_until(lambda: waiting(server) == 4)
        assert [call.result().data for call in calls] == [local.uniform(3, seed=s).tobytes() for s in (0, 1, 3, 4)]
    assert device.fills == [0, 1, 3, 4]


@pytest.mark.parametrize("settings", [{"max_queue": 2}, {"max_memory": "4MiB"}])
def test_the_queue_is_bounded(settings):
    with serving(**settings) as server, raw_stub(server.address) as stub:
        with occupied(server):
            calls = [stub.Fetch.future(small()) for _ in range(2)]
            wait_until(lambda: waiting(server) == 2)
            refused = stub.Fetch.future(small())
            assert "--max-streams=1" in refused.details()
            assert dict(refused.trailing_metadata())["tensorgen-retry-after-ms"] == "1000"
        assert all(call.result().data for call in calls)


@pytest.mark.parametrize(
    ("wait", "code"), [("0", "RESOURCE_EXHAUSTED"), ("50", "RESOURCE_EXHAUSTED"), ("soon", "INVALID_ARGUMENT")]
)
def test_a_plain_call_may_limit_its_wait(wait, code):
    with serving() as server, raw_stub(server.address) as stub, occupied(server):
        assert stub.Fetch.future(small(), metadata=[("tensorgen-max-wait-ms", wait)]).code().name == code
        assert stub.Fetch.future(small(), timeout=0.2).code() is grpc.StatusCode.DEADLINE_EXCEEDED


def test_a_waiting_call_gets_the_slot_of_a_stalled_one():
    with serving(give_way_after=0.5) as server, raw_stub(server.address) as stub, occupied(server):
        assert stub.Fetch(small(), timeout=60).data


@in_event_loop
async def test_a_thousand_large_calls_at_once_all_succeed(local):
    async def first_value(seed):
        return (await client.uniform(600_000, seed=seed))[0]

    with ServerProcess() as server:
        async with tensorgen.AsyncClient(server.address) as client:
            values = await asyncio.gather(*map(first_value, range(1000)))
    assert values == [local.uniform(1, seed=seed)[0] for seed in range(1000)]


@both_clients
@pytest.mark.parametrize("size", [3, 10**6, 2**25], ids=["small", "stream", "parts"])
@in_event_loop
async def test_the_sdk_waits_for_whichever_busy_replica_is_free_first(kind, size):
    with serving() as first, serving() as second, occupied(first):
        async with Driven(kind, [first.address, second.address], timeout=120) as client:
            with occupied(second):
                call = asyncio.ensure_future(client.uniform(size))
                await until(lambda: waiting(first) + waiting(second))
            assert (await call).size == size


@both_clients
@pytest.mark.parametrize("max_queue", [0, 9])
@in_event_loop
async def test_it_waits_until_its_timeout_and_then_names_the_limit(kind, max_queue):
    with serving(max_queue=max_queue) as server, occupied(server):
        async with Driven(kind, server.address, timeout=2.5) as client:
            began = time.monotonic()
            with pytest.raises(tensorgen.TensorgenError, match=r"timeout=2\.5") as caught:
                await client.uniform(3)
        assert time.monotonic() - began > 2.3
        # The refusal can be late on a machine that is short of cores.
        assert isinstance(caught.value, tensorgen.DeadlineExceeded) or "--max-streams=1" in str(caught.value)
        assert metric(server.metrics_address, "calls_total") < 30


def test_one_round_never_waits_and_a_busy_replica_sends_the_sdk_on_at_once(monkeypatch):
    monkeypatch.setattr("tensorgen_server.engine.queue.SlotQueue._reserve_entry", lambda _: pytest.fail("it waited"))
    with serving() as busy, serving() as idle, occupied(busy):
        with pytest.raises(ResourceExhausted, match="--max-streams=1") as caught:
            busy.client(retry=Retry(rounds=1)).uniform(3)
        assert caught.value.retry_after == 1
        with tensorgen.Client([busy.address, idle.address]) as client:
            assert [client.uniform(3).size for _ in range(4)] == [3] * 4


def test_the_sdk_waits_for_memory(local):
    recipes = [tensorgen.Randperm(2**22, seed=seed, profile="torch") for seed in range(4)]

    async def main():
        async with tensorgen.AsyncClient(server.address) as client:
            return await asyncio.gather(*(client.fetch(recipe, select=-1) for recipe in recipes))

    with serving(max_streams=9, max_memory="20MB") as server:
        assert asyncio.run(main()) == [local.fetch(recipe, select=-1) for recipe in recipes]
        assert metric(server.metrics_address, "calls_total", code="RESOURCE_EXHAUSTED")


@both_clients
@in_event_loop
async def test_wait_until_ready(kind, tmp_path):
    (tmp_path / "tokens").write_text("secret")
    address = f"127.0.0.1:{free_port()}"
    async with Driven(kind, ["unix:absent.socket", address], timeout=0.2, token="secret") as client:
        for timeout, shown in ((None, "0.2"), (0.3, "0.3")):
            with pytest.raises(tensorgen.Unavailable, match=f"{address} was not ready within timeout={shown}"):
                await client.wait_until_ready(timeout)
        with pytest.raises(tensorgen.InvalidArgument, match="timeout=0"):
            await client.wait_until_ready(0)
        ready = asyncio.ensure_future(client.wait_until_ready(timeout=120))
        await asyncio.sleep(0.5)
        assert not ready.done()
        with Server(address, backends="cpu", token_file=tmp_path / "tokens"):
            await ready
            async with Driven(kind, address) as stranger:
                with pytest.raises(tensorgen.Unauthenticated):
                    await stranger.wait_until_ready()


@both_clients
@pytest.mark.parametrize("max_request_bytes", ["32MiB", "1MiB"])
@in_event_loop
async def test_a_batch_is_split_by_bytes(kind, local, max_request_bytes):
    recipes = [Choice(5, np.random.default_rng(seed).random(50_257), seed=seed) for seed in range(100)]
    with serving(max_request_bytes=max_request_bytes) as server:
        async with Driven(kind, server.address) as client:
            for got, expected in zip(await client.batch(recipes), local.batch(recipes), strict=True):
                assert_same(got, expected)
            with pytest.raises(tensorgen.InvalidArgument, match=r"batch\[100\]: high=1"):
                await client.batch([*recipes, Uniform(3, 2, 1)])
            with pytest.raises(ResourceExhausted, match="max-request-bytes"):
                await client.batch([Uniform(3), Choice(5, np.ones(4_200_000))])


def test_tensors_with_the_same_weights_share_one_call():
    recipe = Choice(5, np.ones(50_257))
    with serving() as server, server.client() as client:
        assert len(client.batch([recipe.with_seed(seed) for seed in range(100)])) == 100
        wait_until_idle(server)
        assert metric(server.metrics_address, "calls_total") == 1


def test_the_service_config_retries_a_busy_server_but_not_a_limit():
    options = [("grpc.service_config", (ROOT / "protos/service_config.json").read_text())]
    with serving(max_queue=0) as server, raw_stub(server.address, options) as stub:
        too_large = stub.Fetch.future(small(shape=[10**9]))
        assert too_large.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        assert metric(server.metrics_address, "calls_total") == 1
        with occupied(server):
            call = stub.Fetch.future(small())
            wait_until(lambda: metric(server.metrics_address, "calls_total") > 1)
        assert call.result().data
