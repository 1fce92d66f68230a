"""A tensor is a function of its recipe: not of the device, selection, chunk size, thread count or transport."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorgen import Bernoulli, Diagonal, InvalidArgument, Linspace, Normal, Randperm, Uniform
from tensorgen.values.requests import Request
from tensorgen_server import LocalClient
from tensorgen_server.backends import cpu
from tensorgen_server.backends.jobs import job_of
from tensorgen_server.backends.threads import SharedCursor, Team
from tests.support import specification
from tests.support.strategies import assert_same, native_recipes, seeds, selections


@given(recipe=native_recipes())
def test_cpu_equals_numpy(client, recipe):
    assert_same(client.fetch(recipe, device="cpu"), client.fetch(recipe, device="numpy"))


@pytest.mark.parametrize("device", ["cpu", "numpy"])
@given(recipe=native_recipes(), data=st.data())
def test_a_selection_equals_indexing_the_whole(client, local, device, recipe, data):
    key = data.draw(selections(recipe.shape))
    assert_same(client.fetch(recipe, select=key, device=device), local.fetch(recipe)[key])


@given(recipe=native_recipes(), data=st.data(), threads=st.integers(1, 5), chunk=st.integers(1, 9000))
def test_offsets_chunks_and_threads_change_nothing(local, recipe, data, threads, chunk):
    key = data.draw(selections(recipe.shape))
    expected = np.asarray(local.fetch(recipe)[key]).reshape(-1)
    offset = data.draw(st.integers(0, expected.size))
    got = np.empty(expected.size - offset, expected.dtype)
    with contextlib.closing(Team(threads)) as team:
        cursor = cpu.CpuDevice(1).open(job_of(Request.of(recipe, select=key), offset))
        cursor = SharedCursor(cursor, team, grain=1, longest=chunk) if threads > 1 else cursor
        for start in range(0, got.size, chunk):
            assert cursor.fill(got[start : start + chunk]) == min(chunk, got.size - start)
    assert_same(got, expected[offset:].copy())


@pytest.mark.parametrize(
    "recipe",
    [
        Uniform((2003, 2003), diag=Diagonal(2003, 2003), seed=1),
        Uniform(3_000_001, -5, 100, seed=1, dtype="int64"),
        Normal(3_000_001, seed=1),
        Randperm(3_000_001, seed=1),
        Linspace(-1, 2, 3_000_001),
    ],
)
def test_large_tensors_are_the_same_by_every_way(client, recipe):
    expected = LocalClient(threads=1).fetch(recipe)
    with LocalClient(threads=7) as many:
        assert_same(many.fetch(recipe), expected)
        for source in (client, many):
            assert_same(np.concatenate(list(source.stream(recipe))), expected.reshape(-1))
    assert_same(client.fetch(recipe), expected)


@pytest.mark.parametrize("edge", [2**31, 2**32, 2**33, 2**34, 2**63 - 1500])
@pytest.mark.parametrize("start", [-1028, -1027])
def test_selections_across_the_edges_of_32_bits(client, edge, start):
    top, part = 2**63 - 1, [edge + start, edge + 1024, 1]
    common = {"seed": 1, "select": [part]}
    for recipe, vector in (
        (Uniform(top, seed=1), {"op": "uniform", "dtype": "float32", "shape": [top]}),
        *(
            (
                Uniform(top, -5, 100, dtype=dtype, seed=1),
                {"op": "uniform", "dtype": dtype, "shape": [top], "low": -5, "high": 100},
            )
            for dtype in ("int8", "int16", "int32", "int64")
        ),
        (Randperm(top, seed=1), {"op": "randperm", "dtype": "int64", "n": top}),
        (
            Linspace(0, 1, top, dtype="float64"),
            {"op": "linspace", "dtype": "float64", "start": 0, "stop": 1, "num": top},
        ),
    ):
        assert_same(client.fetch(recipe, select=slice(*part)), specification.elements(vector | common))


def of_each_width(shape):
    """Recipes whose elements take 2, 4, 8 and 16 bytes of a Philox block."""
    return [
        Bernoulli(shape, 0.3, seed=1),
        Uniform(shape, seed=1, diag=Diagonal(2**36, 6)),
        Uniform(shape, seed=1, dtype="float64"),
        Uniform(shape, 0, 2**40, seed=1, dtype="int64"),
    ]


@pytest.mark.parametrize("step", [-1, 2, -3])
@pytest.mark.parametrize("edge", [2**32, 2**33, 2**34, 2**35, 2**63 - 5000])
def test_strided_selections_across_the_edges_of_32_bits(local, edge, step):
    top = 2**63 - 1
    for recipe in (*of_each_width(top), Randperm(top, seed=1), Linspace(-1, 3, top), Linspace(0, 5, 2**43)):
        for shift in range(9):
            key = slice(edge + shift - 1100 * step, edge + 1100 * step, step)
            assert_same(local.fetch(recipe, select=key), local.fetch(recipe, select=key, device="numpy"))


@pytest.mark.parametrize("step", [1, -1, 2])
@pytest.mark.parametrize("width", [2, 5, 6, 7, 33, 1023, 1500])
def test_rows_of_any_width_in_either_direction(local, width, step):
    for recipe in of_each_width((2**40, 3001)):
        key = np.s_[-(3000 // width) - 2 :, 1500 : 1500 + width * step : step]
        assert_same(local.fetch(recipe, select=key), local.fetch(recipe, select=key, device="numpy"))


@given(recipe=native_recipes().filter(lambda recipe: hasattr(recipe, "seed")), others=st.lists(seeds, max_size=3))
def test_an_embedded_client_that_has_seen_a_recipe_gives_another_seeds_own_bytes(client, local, recipe, others):
    for twin in (recipe, *(recipe.with_seed(seed, stream) for seed in others for stream in (0, seed))):
        assert_same(local.fetch(twin), client.fetch(twin, device="numpy"))


def test_a_recipe_that_was_refused_is_refused_again(either):
    for seed in range(3):
        with pytest.raises(InvalidArgument, match="high"):
            either.uniform(3, 0, 1e39, seed=seed)
