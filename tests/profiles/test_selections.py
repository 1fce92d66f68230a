"""Selections, streams, resuming and `out=` in every profile."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorgen import Diagonal, Gpu, Linspace, Normal, Profile, Randperm, Uniform
from tensorgen.values.profiles import CONVENTIONS
from tensorgen.values.recipes import RECIPES
from tensorgen.values.requests import Request
from tensorgen_server.backends.cpu import CpuDevice
from tensorgen_server.backends.jobs import job_of
from tensorgen_server.operations.uniform import DIAG
from tensorgen_server.profiles.catalog import FRAMEWORKS
from tests.support.calls import USUAL
from tests.support.strategies import assert_same, selections, shapes

OPERATIONS = [(profile, name) for profile, framework in FRAMEWORKS.items() for name in framework.operations]


def gpu_of(profile):
    return Gpu(2, 512) if profile is Profile.TORCH_CUDA else None


def recipe_of(profile, name, dtype, shape):
    common, size = {"dtype": dtype, "profile": profile, "gpu": gpu_of(profile)}, int(np.prod(shape))
    if name == "linspace":
        return Linspace(1, 100, min(size, 65000), **common)
    if name == "randperm":
        return Randperm(min(size, dtype.largest_shuffle), seed=7, **common)
    if name == "normal":
        low = -1 if FRAMEWORKS[profile].operations[name].options and size % 2 else None
        return Normal(shape, low=low, seed=7, **common)
    if name != "uniform":
        return RECIPES[name](shape, **USUAL.get(name, {}), seed=7, **common)
    diag = Diagonal(size // 5, 4, 9) if DIAG in FRAMEWORKS[profile].operations[name].options else None
    return Uniform(shape, 0, 1 if dtype.is_float else 100, diag=diag, seed=7, **common)


@pytest.mark.parametrize(("profile", "name"), OPERATIONS)
@settings(max_examples=40)
@given(data=st.data(), shape=shapes | st.just((70_001,)) | st.just((5, 20_001)))
def test_a_selection_from_any_offset_equals_indexing_the_whole(client, local, profile, name, data, shape):
    recipe = recipe_of(profile, name, data.draw(st.sampled_from(FRAMEWORKS[profile].operations[name].dtypes)), shape)
    key = data.draw(selections(recipe.shape))
    expected = np.asarray(local.fetch(recipe)[key])
    assert_same(client.fetch(recipe, select=key, out=np.empty(expected.shape, expected.dtype)), expected)
    offset, chunk = data.draw(st.integers(0, expected.size)), data.draw(st.integers(7, 30_000))
    cursor = CpuDevice().open(job_of(Request.of(recipe, select=key), offset))
    rest, done = np.empty(expected.size - offset, expected.dtype), 0
    while done < rest.size:
        done += cursor.fill(rest[done : done + chunk])
    assert_same(rest, expected.reshape(-1)[offset:].copy())


@pytest.mark.parametrize(("profile", "name"), [pair for pair in OPERATIONS if pair[1] not in ("linspace", "randperm")])
@pytest.mark.parametrize("longest", [400, 3200])
def test_short_gaps_that_are_drawn_through_equal_those_that_are_jumped(local, profile, name, longest):
    """Some 25 stretches, with gaps of both kinds between them."""
    indices = np.cumsum(np.random.default_rng(0).integers(0, longest, 800_000 // longest))
    for dtype in FRAMEWORKS[profile].operations[name].dtypes:
        recipe = recipe_of(profile, name, dtype, (int(indices[-1]) + 1,))
        assert_same(local.fetch(recipe, select=indices), local.fetch(recipe)[indices])


@pytest.mark.parametrize(("profile", "name"), [pair for pair in OPERATIONS if pair[1] != "linspace"])
def test_several_chunks_stream_and_any_selection_leaves_the_same_state(client, local, profile, name):
    for dtype in FRAMEWORKS[profile].operations[name].dtypes:
        if dtype.itemsize < 4:
            continue
        recipe = recipe_of(profile, name, dtype, (600_011,))
        whole = local.fetch(recipe)
        with client.stream(recipe, device="numpy") as stream:
            assert stream.header.device == "cpu"
            assert_same(np.concatenate(list(stream)), whole)
        if CONVENTIONS[profile].has_sequence:
            states = set()
            for select in (None, 5, np.s_[::-50_000], np.s_[7::99_999]):
                rng = client.generator(7, profile=profile, gpu=gpu_of(profile))
                own = {
                    key: value for key, value in vars(recipe).items() if key in ("low", "high", *USUAL.get(name, ()))
                }
                getattr(rng, name)(600_011, dtype=dtype, select=select, **own)
                states.add(rng.state_dict()["position"])
            assert len(states) == 1


@pytest.mark.parametrize("gpu", [Gpu(8, 512), Gpu(23, 1536), Gpu(132, 2048)])
@pytest.mark.parametrize(
    ("name", "arguments", "dtype"),
    [
        ("uniform", (), "float32"),
        ("uniform", (), "float64"),
        ("uniform", (), "bfloat16"),
        ("uniform", (0, 100), "int8"),
        ("uniform", (0, 2**40), "int64"),
        ("normal", (), "float32"),
    ],
)
def test_a_cards_bands_equal_its_elements_one_by_one(local, gpu, name, arguments, dtype):
    size = 1_500_007
    draw = partial(getattr(local, name), size, *arguments, seed=2**63 + 5, dtype=dtype, profile="torch-cuda", gpu=gpu)
    one_by_one = draw(select=np.s_[::-1])[::-1]
    for part in (np.s_[:], np.s_[4099:-77], np.s_[1_081_000:]):
        assert_same(draw(select=part), one_by_one[part].copy())


def test_numpy_jumps_to_any_element(client):
    bits = np.random.PCG64(3).advance(10**15)
    expected = np.random.Generator(bits).random(5)
    assert_same(client.uniform(2 * 10**15, seed=3, profile="numpy", select=np.s_[10**15 : 10**15 + 5]), expected)
