"""Lazy tensors, alone and on a Dask cluster of processes."""

import os
from unittest import mock

import dask
import distributed
import numpy as np
import pytest

import tensorgen
from tensorgen import Linspace, Normal, Uniform
from tests.support.strategies import assert_same


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        mock.patch.dict(os.environ),  # where Dask leaves its workers' settings for malloc, threads and hashing
        distributed.LocalCluster(processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as scheduler,
    ):
        yield scheduler


def test_it_is_an_array_like(either, local):
    recipe = Uniform((10**6, 10**6), seed=1)
    big = either.lazy(recipe)
    assert (big.shape, big.dtype, big.ndim, big.nbytes, len(big)) == (recipe.shape, np.float32, 2, 4 * 10**12, 10**6)
    assert_same(big[-1, 5:9], local.uniform(10**12, seed=1, select=np.s_[-(10**6) + 5 : -(10**6) + 9]))
    with pytest.raises(tensorgen.ResourceExhausted):
        np.asarray(big)
    small = either.lazy(Uniform((3, 2), seed=1))
    assert_same(np.stack(list(small)), small)
    assert small[None].shape == (1, 3, 2)


@pytest.mark.parametrize("source", ["replicas", "in-process"])
def test_1_3_and_8_shards_give_one_tensor(cluster, server, local, source):
    recipe = Normal((1200, 1000), std=0.02, low=-0.04, high=0.04, dtype="bfloat16")
    client = local if source == "in-process" else tensorgen.Client([server.address, f"localhost:{server.port}"])
    for shards, chunks in ((1, -1), (3, (400, -1)), (8, (600, 250))):
        array = client.lazy(recipe).to_dask(chunks)
        assert array.npartitions == shards
        assert_same(cluster.compute(array).result(), local.fetch(recipe))


@pytest.mark.slow
def test_a_task_fetches_only_its_own_block(cluster, client):
    big = client.lazy(Uniform((10**6, 10**6), seed=1))
    corner = cluster.compute(big.to_dask((20_000, 20_000))[-3:, 19_998:20_002]).result()
    assert_same(corner, big[-3:, 19_998:20_002])


def test_arrays_that_differ_in_chunks_or_in_the_sign_of_zero_can_be_computed_together(local):
    recipe, arrays = Uniform(4096, seed=1), []
    for size in ("4KiB", "8KiB"):
        with dask.config.set({"array.chunk-size": size}):
            arrays.append(local.lazy(recipe).to_dask())
    assert arrays[0].chunks != arrays[1].chunks
    arrays += [local.lazy(Linspace(1, zero, 2, profile="numpy")).to_dask() for zero in (0.0, -0.0)]
    expected = local.fetch(recipe), local.fetch(recipe), np.linspace(1, 0.0, 2), np.linspace(1, -0.0, 2)
    for got, wanted in zip(dask.compute(*arrays, scheduler="sync"), expected, strict=True):
        assert_same(got, wanted)
