"""A result is freed once its caller drops it. A cycle would keep gigabytes until the next full collection."""

import asyncio
import contextlib
import gc
import weakref
from unittest import mock

import pytest

import tensorgen
from tensorgen import Randperm, Retry, Uniform
from tensorgen.arrays import results
from tensorgen_server import Server
from tests.support.processes import wait_until

ABSENT = "unix:absent.socket"


@pytest.fixture(scope="module")
def other():
    with Server(backends="cpu") as server:
        yield server


@pytest.fixture
def blocks():
    """Weak references to the memory of results, while the collector is off."""
    found, allocate = [], results.allocate

    def watched(nbytes):
        buffer = allocate(nbytes)
        found.append(weakref.ref(buffer.base))
        return buffer

    gc.disable()
    with mock.patch.object(results, "allocate", watched):
        yield found
    gc.enable()


def fetch(targets, recipe, device):
    with tensorgen.Client(targets, retry=Retry(2, 0.001)) as client, contextlib.suppress(tensorgen.TensorgenError):
        return [client.fetch(recipe, device=device).size for _ in targets]


def fetch_async(targets, recipe, device):
    async def run():
        async with tensorgen.AsyncClient(targets, retry=Retry(2, 0.001)) as client:
            with contextlib.suppress(tensorgen.TensorgenError):
                return [(await client.fetch(recipe, device=device)).size for _ in targets]

    return asyncio.run(run())


@pytest.mark.parametrize("way", [fetch, fetch_async])
@pytest.mark.parametrize("size", [9, 2**20, 2**24], ids=["unary", "stream", "parts"])
@pytest.mark.parametrize(
    ("replicas", "device", "succeeds"),
    [("a", None, True), ("ab", None, True), ("a-", None, True), ("ab", "tpu", False), ("-", None, False)],
    ids=["one", "two", "one-is-down", "refused", "all-are-down"],
)
def test_however_the_fetch_went(server, other, blocks, way, size, replicas, device, succeeds):
    targets = [{"a": server.address, "b": other.address, "-": ABSENT}[name] for name in replicas]
    assert way(targets, Uniform(size, seed=1), device) == ([size] * len(targets) if succeeds else None)
    assert blocks
    wait_until(lambda: not any(block() is not None for block in blocks), 5)


@pytest.mark.parametrize("profile", ["native", "torch", "numpy", "jax"])
def test_of_every_kind_of_call(either, blocks, profile):
    recipes = [Uniform(2**20, profile=profile), Randperm(2**17, profile=profile)]
    assert len([*map(either.fetch, recipes), *either.batch(recipes), either.generator(1).normal(2**20)]) == 5
    with contextlib.suppress(tensorgen.InvalidArgument):
        either.batch(recipes, device="tpu")
    assert len(blocks) == 5
    wait_until(lambda: not any(block() is not None for block in blocks), 5)
