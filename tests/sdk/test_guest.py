"""A client behaves well inside other people's programs. Each test runs over both clients where it can."""

import asyncio
import contextlib
import gc
import pickle

import grpc
import numpy as np
import psutil
import pytest
import tblib.pickling_support

import tensorgen
from tensorgen import Retry, Uniform
from tensorgen_server import Server
from tests.sdk.test_processes import run_script
from tests.support.clients import Driven, both_clients, in_event_loop, until
from tests.support.devices import ScriptedDevice
from tests.support.processes import metric

IN_A_POOL = """
import multiprocessing, resource, sys, tensorgen
from concurrent.futures import ProcessPoolExecutor

def work(client):
    return client.uniform(3).size

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    client = tensorgen.Client(sys.argv[1], retry=tensorgen.Retry(rounds=1))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(sum(pool.map(work, [client] * 300)))
"""

FORK_AFTER_A_DROPPED_STREAM = """
import gc, os, signal, sys, tensorgen

kept = tensorgen.Client(sys.argv[1])
for attempt in range(12):
    stream = (kept if attempt % 3 == 2 else tensorgen.Client(sys.argv[1])).stream(tensorgen.Uniform(10**10))
    next(stream)
    stream.cycle = stream if attempt % 3 == 1 else None
    del stream
    if attempt > 5:
        gc.collect()
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(tensorgen.Client(sys.argv[1]).uniform(3).size)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def connections_to(server):
    return sum(each.raddr[1:2] == (server.port,) for each in psutil.Process().net_connections())


@contextlib.contextmanager
def paused_server():
    device = ScriptedDevice()
    with Server(backends="cpu", devices=[device], device="fake", metrics_listen="127.0.0.1:0", grace=0) as server:
        device.running.clear()
        try:
            yield server
        finally:
            device.running.set()


@both_clients
@pytest.mark.parametrize("size", [3, 10**6, 2**25], ids=["small", "stream", "parts"])
@in_event_loop
async def test_a_dropped_client_closes_its_connections(kind, size):
    with Server(backends="cpu") as server:
        gc.disable()
        try:
            client = Driven(kind, server.address)
            await client.uniform(size)
            assert connections_to(server) == 1
            del client
            await until(lambda: not connections_to(server), 30)
        finally:
            gc.enable()


def test_a_stream_outlives_its_dropped_client(server, local):
    stream = tensorgen.Client(server.address, retry=Retry(rounds=1)).stream(Uniform(2**24, seed=1))
    gc.collect()
    assert np.array_equal(np.concatenate(list(stream)), local.uniform(2**24, seed=1))


def test_unpickled_copies_do_not_use_up_a_workers_descriptors(server, tmp_path):
    assert run_script(tmp_path, IN_A_POOL, server.address) == ["900"]


def test_a_fork_after_a_dropped_stream_does_not_hang(server, tmp_path):
    assert run_script(tmp_path, FORK_AFTER_A_DROPPED_STREAM, server.address) == ["3"] * 12


@both_clients
@pytest.mark.parametrize("size", [3, 10**4 * 3, 10**6, 2**25], ids=["small", "unary", "stream", "parts"])
@in_event_loop
async def test_close_fails_the_running_calls_and_the_later_ones(kind, size):
    with paused_server() as server:
        async with Driven(kind, server.address) as client:
            calls = [asyncio.ensure_future(client.uniform(size)) for _ in range(4)]
            calls.append(asyncio.ensure_future(client.batch([Uniform(size)])))
            await until(lambda: metric(server.metrics_address, "streams") >= 2)
            await client.close()
            errors = await asyncio.gather(*calls, client.uniform(size), client.devices(), return_exceptions=True)
    assert {(type(error), str(error)) for error in errors} == {(tensorgen.TensorgenError, "this client is closed")}


@both_clients
@in_event_loop
async def test_close_amid_a_crowd_of_calls_raises_only_our_error(kind, server):
    async def work(client, size):
        for _ in range(10_000):
            await client.uniform(size)

    for pause in range(10):
        async with Driven(kind, server.address) as client:
            crowd = asyncio.gather(*(work(client, size) for size in [3, 10**5] * 4), return_exceptions=True)
            await asyncio.sleep(0.003 * pause)
            await client.close()
            assert {str(error) for error in await crowd} == {"this client is closed"}


@in_event_loop
async def test_closing_an_async_client_fails_its_open_stream(server):
    client = tensorgen.AsyncClient(server.address)
    stream = await client.stream(Uniform(10**8))
    await client.close()
    with pytest.raises(tensorgen.TensorgenError, match="this client is closed"):
        assert [chunk async for chunk in stream]


@both_clients
@pytest.mark.parametrize("size", [3, 10**6, 2**25], ids=["small", "stream", "parts"])
@pytest.mark.parametrize("failure", ["invalid", "absent", "late"])
@in_event_loop
async def test_an_error_holds_nothing_of_grpc_and_can_be_pickled_with_its_traceback(kind, size, failure):
    with paused_server() as server:
        target = "unix:absent.socket" if failure == "absent" else server.address
        async with Driven(kind, target, timeout=0.2 if failure == "late" else None, retry=Retry(rounds=1)) as client:
            recipe = Uniform(size, 2 * (failure == "invalid"), 1)
            errors = await asyncio.gather(client.fetch(recipe), client.batch([recipe]), return_exceptions=True)
    for error in errors:
        tblib.pickling_support.install(error)  # as Dask does
        twin = pickle.loads(pickle.dumps(error))
        assert (type(twin), str(twin), twin.field) == (type(error), str(error), error.field)
        assert isinstance(error, tensorgen.TensorgenError)
        while (error := error.__context__) is not None:
            assert not isinstance(error, grpc.RpcError)
