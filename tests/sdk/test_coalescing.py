"""Concurrent small calls travel together, and each keeps its own result, error, deadline and cancellation."""

import asyncio
import contextlib

import numpy as np
import pytest

import tensorgen
from tensorgen import Choice, Linspace, Normal, Randperm, Uniform
from tensorgen.remote import async_client, coalescing
from tensorgen.remote import client as blocking_client
from tensorgen.values.requests import Request
from tensorgen_server import Server
from tests.support.clients import Driven, both_clients, in_event_loop, until
from tests.support.devices import ScriptedDevice
from tests.support.processes import metric
from tests.support.strategies import assert_same


@pytest.fixture
def patient(monkeypatch):
    """No call leaves the line just because the machine is slow."""
    for module in (coalescing, async_client, blocking_client):
        monkeypatch.setattr(module, "PATIENCE_SECONDS", 100)


@contextlib.asynccontextmanager
async def held_up(kind, timeout=None, **settings):
    """Gives a client whose first two small calls are stuck on the server's default device, so that later ones wait."""
    device = ScriptedDevice()
    options = {"devices": [device], "device": "fake", "metrics_listen": "127.0.0.1:0", "grace": 0}
    with Server(backends="cpu", **options, **settings) as server:
        async with Driven(kind, server.address, timeout=timeout) as client:
            device.running.clear()
            first = []
            try:
                for count in (1, 2):
                    first.append(asyncio.ensure_future(client.uniform(3)))
                    await until(lambda count=count: metric(server.metrics_address, "streams") == count)
                yield server, client, device
            finally:
                device.running.set()
                await asyncio.gather(*first, return_exceptions=True)


async def lined_up(client, calls):
    tasks = [asyncio.ensure_future(call) for call in calls]
    coalescer = client.client._replicas.coalescer()  # that of this event loop
    await until(lambda: len(coalescer._waiting) == len(tasks))
    return tasks


@both_clients
@in_event_loop
async def test_waiting_calls_go_as_one_batch_and_get_arrays_of_their_own(kind, local, patient):
    calls = [
        *[(Uniform(1024, seed=seed, stream=seed % 3), None) for seed in range(20)],
        (Uniform((10**9, 5), seed=1), np.s_[10**8, ::-2]),
        (Uniform((10**9, 5), seed=2), np.s_[10**8, ::-2]),
        (Randperm(10**12, seed=1, inverse=True), [5, 3]),
        (Normal(77, seed=1, profile="torch-exact"), None),
        (Linspace(0, 1, 0), None),
        (Choice((), [1, 2, 3], seed=1), None),
    ]
    out = np.zeros((8, 2), "f4")[:, 0]
    async with held_up(kind) as (server, client, device):
        fetches = [client.fetch(recipe, select=select) for recipe, select in calls]
        tasks = await lined_up(client, [*fetches, client.normal(8, seed=9, out=out)])
        device.running.set()
        *results, filled = await asyncio.gather(*tasks)
        await until(lambda: metric(server.metrics_address, "calls_total") == 3)
        assert metric(server.metrics_address, "calls_total", operation="batch") == 1
    assert filled is out
    assert_same(out.copy(), local.normal(8, seed=9))
    for result, (recipe, select) in zip(results, calls, strict=True):
        assert_same(result, local.fetch(recipe, select=select))
        assert result.flags.writeable
        assert result.base.nbytes <= result.nbytes + 64


@both_clients
@in_event_loop
async def test_one_bad_call_fails_alone_with_its_own_error(kind, client, local, patient):
    with pytest.raises(tensorgen.InvalidArgument) as alone:
        client.uniform(3, 2, 1)
    async with held_up(kind) as (_, client, device):
        tasks = await lined_up(client, [client.uniform(3, 2 * (seed == 4), 1, seed=seed) for seed in range(9)])
        device.running.set()
        results = await asyncio.gather(*tasks, return_exceptions=True)
    error = results.pop(4)
    assert (type(error), str(error), error.field, error.position) == (alone.type, str(alone.value), "high", None)
    assert [each.tolist() for each in results] == [local.uniform(3, seed=s).tolist() for s in range(9) if s != 4]


@both_clients
@in_event_loop
async def test_calls_that_pass_a_limit_only_together_succeed(kind, patient):
    async with held_up(kind, max_response_bytes=4096) as (_, client, device):
        tasks = await lined_up(client, [client.uniform(1024) for _ in range(9)])
        device.running.set()
        assert [each.size for each in await asyncio.gather(*tasks)] == [1024] * 9


@pytest.mark.parametrize("is_sent", [False, True])
@pytest.mark.parametrize("victim", [0, 3], ids=["sender", "member"])
@in_event_loop
async def test_a_cancelled_task_takes_no_other_with_it_and_is_not_written_to(local, patient, victim, is_sent):
    outs = np.zeros((6, 4), "f4")
    async with held_up(tensorgen.AsyncClient) as (server, client, device):
        tasks = await lined_up(client, [client.uniform(4, seed=seed, out=out) for seed, out in enumerate(outs)])
        if is_sent:
            coalescer = client.client._replicas.coalescer()
            coalescer.leave(next(iter(coalescer._flights)))
            await until(lambda: metric(server.metrics_address, "streams") == 3)
        tasks[victim].cancel()
        device.running.set()
        await asyncio.wait(tasks)
    assert [task.cancelled() for task in tasks] == [seed == victim for seed in range(6)]
    for seed, out in enumerate(outs):
        assert_same(out, np.zeros(4, "f4") if seed == victim else local.uniform(4, seed=seed))


@both_clients
@in_event_loop
async def test_a_call_keeps_its_own_deadline(kind, local, patient):
    async with held_up(kind, timeout=3) as (_, client, device):
        (early,) = await lined_up(client, [client.uniform(3)])
        await asyncio.sleep(2)
        late = asyncio.ensure_future(client.uniform(3, seed=1))
        with pytest.raises(tensorgen.DeadlineExceeded):
            await early
        device.running.set()
        assert_same(await late, local.uniform(3, seed=1))


@both_clients
@in_event_loop
async def test_stuck_calls_do_not_hold_the_others_for_good(kind):
    async with held_up(kind) as (_, client, _):
        results = await asyncio.gather(*(client.linspace(0, 2, 3, device="cpu") for _ in range(5)))
        assert [each.tolist() for each in results] == [[0, 1, 2]] * 5


@both_clients
@in_event_loop
async def test_a_crowd_needs_few_calls(kind, local):
    async def work(task):
        return [(await client.uniform(16, seed=task, stream=stream)).tolist() for stream in range(20)]

    with Server(backends="cpu", metrics_listen="127.0.0.1:0") as server:
        async with Driven(kind, server.address) as client:
            results = await asyncio.gather(*map(work, range(64)))
        assert metric(server.metrics_address, "calls_total") < 64 * 20 / 2
    assert results == [[local.uniform(16, seed=k, stream=s).tolist() for s in range(20)] for k in range(64)]


def test_a_sender_that_never_leaves_loses_its_place(server, monkeypatch):
    """As after Ctrl-C between two statements."""
    with server.client() as client:
        assert not client._replicas.coalescer().join(coalescing.Ticket(Request.of(Uniform(1)), lambda: None))
        assert client.uniform(3).size == 3
        monkeypatch.setattr(blocking_client, "PATIENCE_SECONDS", 1000)
        assert client.uniform(3).size == 3
