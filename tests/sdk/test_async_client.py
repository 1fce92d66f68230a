"""AsyncClient mirrors Client."""

import asyncio
import inspect

import numpy as np
import pytest

import tensorgen
from tensorgen import AsyncClient, Client, Normal, Uniform
from tensorgen_server import LocalClient
from tests.support.processes import ServerProcess, wait_until_idle
from tests.support.strategies import assert_same


@pytest.fixture(scope="module")
def process():
    with ServerProcess() as process:
        yield process


def signatures(kind):
    methods = inspect.getmembers(kind, inspect.isfunction)
    return {name: list(inspect.signature(method).parameters.values()) for name, method in methods if name[0] != "_"}


def test_signatures_are_equal():
    assert signatures(AsyncClient) == signatures(Client) == signatures(LocalClient)
    assert {"uniform", "stream", "batch", "lazy", "generator", "devices", "close"} < set(signatures(Client))
    assert inspect.signature(AsyncClient) == inspect.signature(Client)
    assert signatures(tensorgen.AsyncGenerator) == signatures(tensorgen.Generator)


def test_every_method_gives_what_the_blocking_client_gives(process, local):
    big = Normal(1_500_000, seed=1)

    async def main():
        async with AsyncClient(["127.0.0.1:1", process.address]) as client:
            for name, arguments in (
                ("linspace", (0, 1, 5)),
                ("uniform", (5,)),
                ("normal", (5,)),
                ("randperm", (10**6,)),
            ):
                options = {} if name == "linspace" else {"seed": 1}
                assert_same(
                    await getattr(client, name)(*arguments, **options), getattr(local, name)(*arguments, **options)
                )
            async with client.stream(big) as stream:
                assert stream.header.shape == big.shape
                assert_same(np.concatenate([chunk async for chunk in stream]), local.fetch(big))
            assert [chunk async for chunk in client.stream(Uniform(0))] == []
            assert_same((await client.batch([Uniform(3), big]))[1], local.fetch(big))
            assert_same(await client.lazy(big)[5:9], local.fetch(big)[5:9])
            assert (await client.devices())[0] == local.devices()[0]
            rng = client.generator(1, profile="numpy")
            drawn = await asyncio.gather(*(rng.uniform(4) for _ in range(5)))
            assert_same(np.concatenate(drawn), np.random.default_rng(1).random(20))
            with pytest.raises(tensorgen.InvalidArgument, match=r"batch\[1\]: high=1"):
                await client.batch([big, Uniform(3, 2, 1)])

    asyncio.run(main())


def test_cancelling_a_task_or_closing_a_stream_ends_the_call(process):
    async def main():
        async with AsyncClient(process.address) as client:
            async with client.stream(Uniform(10**11)) as stream:
                await anext(stream)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(client.randperm(10**8, profile="jax", select=0), 0.3)
            await asyncio.to_thread(wait_until_idle, process)

    asyncio.run(main())


def test_a_client_serves_one_event_loop_after_another(process):
    client = AsyncClient(process.address)
    for _ in range(6):
        assert asyncio.run(client.linspace(0, 2, 3)).tolist() == [0, 1, 2]
        assert len(client._replicas._links) <= 2

    async def open_stream():
        return await client.stream(Uniform(10**9))

    async def read(stream):
        return [chunk async for chunk in stream]

    with pytest.raises(tensorgen.TensorgenError, match="start another"):
        asyncio.run(read(asyncio.run(open_stream())))
    asyncio.run(client.close())
    wait_until_idle(process)
