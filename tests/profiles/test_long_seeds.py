"""Seeds of more than 64 bits, and lists, in the profiles whose frameworks take them."""

import json
import pickle
import subprocess
import sys
import urllib.request

import numpy as np
import pytest

import tensorgen
from tensorgen import InvalidArgument, Uniform
from tensorgen_server import Server
from tests.support.frameworks import draw, seeded
from tests.support.strategies import assert_same

CALL = {"op": "uniform", "shape": [9], "dtype": "float64"}
LISTS = [[1, 2, 3], (0,), [5], [7, 0, 0, 0, 0, 0], range(700), np.array([1, 2], np.uint32), [np.int64(3), 2**32 - 1]]
SEEDS = [
    *(("python", seed) for seed in (0, -5, 2**32, 2**64 - 1, 2**64, -(3**99), 7**20_000, True)),
    *(("numpy", seed) for seed in (2**64, 3**999, [2**70, 0, 2**32], *LISTS)),
    *(("numpy-legacy", seed) for seed in (np.array([5]), *LISTS)),
]


@pytest.mark.parametrize(("profile", "seed"), SEEDS, ids=[f"{profile}-{at}" for at, (profile, _) in enumerate(SEEDS)])
def test_a_lone_call_a_stored_recipe_and_a_generator(either, profile, seed):
    theirs, recipe = seeded(profile, seed), Uniform(9, seed=seed, profile=profile)
    first = draw(theirs, **CALL)
    stored = [tensorgen.from_json(recipe.to_json()), pickle.loads(pickle.dumps(recipe))]
    assert stored == [recipe, recipe]
    for got in (either.fetch(recipe), *either.batch([recipe.with_seed(1), *stored])[1:]):
        assert_same(got, first)
    rng, twin = either.generator(seed, profile=profile), either.generator(profile=profile)
    assert_same(rng.uniform(9), first)
    twin.load_state_dict(json.loads(json.dumps(rng.state_dict())))
    assert_same(twin.randperm(50), draw(theirs, "randperm", dtype="int64", n=50))
    either.generator(seed, profile=profile).copy_to(theirs)
    assert_same(draw(theirs, **CALL), first)


def test_a_stream_resumes_and_its_header_has_no_seed(client):
    recipe = Uniform(600_000, seed=[1, 2], profile="numpy")
    with client.stream(recipe) as stream:
        assert stream.header.seed is None
        assert_same(np.concatenate(list(stream)), np.random.default_rng([1, 2]).random(600_000))


def test_the_command_line_and_http():
    expected = np.random.default_rng([1, 2**40]).random(3).tolist()
    command = [sys.executable, "-m", "tensorgen_server", "uniform", "3", "--profile=numpy", "--json"]
    printed = subprocess.run([*command, f"--seed=[1, {2**40}]"], capture_output=True, check=True).stdout
    assert json.loads(printed)["values"] == expected
    with Server(backends="cpu", http_listen="127.0.0.1:0") as server:
        url = f"http://{server.http_address}/v1/uniform.json?shape=3&profile=numpy&seed=[1,{2**40}]"
        with urllib.request.urlopen(url) as response:
            assert json.load(response)["values"] == expected


@pytest.mark.parametrize(
    ("profile", "seed", "message"),
    [
        ("native", [1, 2], "a list needs a numpy profile"),
        ("torch-exact", 2**64, "seed="),
        ("numpy", [], "0 words"),
        ("numpy", [1, -1], r"seed\[1\]=-1"),
        ("numpy", [[1], [2]], r"seed\[0\]"),
        ("numpy", range(10**12), "1 to 16,384"),
        ("numpy-legacy", [2**32], r"seed\[0\]"),
        ("numpy-legacy", 2**64, "seed="),
        ("python", 1e30, "whole number"),
        ("python", "text", "seed='text'"),
        pytest.param("python", 2**600_000, "1 to 16,384", id="too long"),
    ],
)
def test_a_bad_seed(profile, seed, message):
    with pytest.raises(InvalidArgument, match=message):
        Uniform(1, seed=seed, profile=profile)
