"""A live generator or key from a version of its framework that differs from the profile."""

import pickle

import pytest

from tensorgen import Bernoulli, Exponential, Gumbel, JaxKey, Normal, Randperm, Uniform, Unsupported
from tests.support.calls import make
from tests.support.frameworks import draw, seeded
from tests.support.strategies import assert_same

pytestmark = pytest.mark.frameworks

TORCH_CALLS = {
    "randn 16": {"op": "normal", "shape": [16], "dtype": "bfloat16"},
    "rand 16": {"op": "uniform", "shape": [99], "low": 0, "high": 1, "dtype": "float16"},
    "trunc": {"op": "normal", "shape": [99], "low": -2, "high": 2, "dtype": "float32"},
    "wide": {"op": "uniform", "shape": [99], "low": 0, "high": 2**28, "dtype": "int64"},
    "all of int32": {"op": "uniform", "shape": [99], "low": -(2**31), "high": 2**31, "dtype": "int32"},
    "short randn 16": {"op": "normal", "shape": [15], "dtype": "float16"},
    "randn": {"op": "normal", "shape": [99], "dtype": "float32"},
    "rand": {"op": "uniform", "shape": [99], "low": 0, "high": 1, "dtype": "float32"},
    "scaled": {"op": "uniform", "shape": [99], "low": -0.3, "high": 2.7, "dtype": "float32"},
    "narrow": {"op": "uniform", "shape": [99], "low": 1, "high": 2**28, "dtype": "int64"},
    "wider": {"op": "uniform", "shape": [99], "low": 0, "high": 2**32, "dtype": "int64"},
    "randperm": {"op": "randperm", "n": 99, "dtype": "int64"},
    "mask": {"op": "bernoulli", "shape": [99], "p": 0.3, "dtype": "bool"},
    "waits": {"op": "exponential", "shape": [99], "scale": 2, "dtype": "float32"},
    "token": {"op": "choice", "shape": [1], "weights": [1, 2], "weights_dtype": "float32", "dtype": "int64"},
    "tokens": {"op": "choice", "shape": [9], "weights": [1, 2], "weights_dtype": "float32", "dtype": "int64"},
}


def refused_of(client):
    """Any call that is not refused must equal the installed torch's."""
    refused = {}
    for name, call in TORCH_CALLS.items():
        rng = pickle.loads(pickle.dumps(client.generator(like=seeded("torch", 1))))
        before = rng.state_dict()
        try:
            result = make(rng, **call)
        except Unsupported as error:
            refused[name] = str(error)
        else:
            assert_same(result, draw(seeded("torch", 1), **call))
        assert (rng.state_dict() == before) == (name in refused)
    return refused


@pytest.mark.parametrize(
    ("version", "differing"),
    [  # as found by running those versions
        ("2.4.1+cu121", ["randn 16", "rand 16", "trunc", "wide", "all of int32", "mask", "waits", "token"]),
        ("2.7.0", ["randn 16", "rand 16", "trunc"]),
        ("2.10.0", ["randn 16", "rand 16", "trunc"]),
        ("2.12.1", ["randn 16"]),
        ("2.13.0a0+git1234", []),
        ("2.16.0", []),
    ],
)
def test_torch_is_refused_exactly_where_it_differs(local, monkeypatch, version, differing):
    import torch

    monkeypatch.setattr(torch, "__version__", version)
    refused = refused_of(local)
    assert list(refused) == differing
    assert not differing or "matches torch 2.13 or later" in refused["randn 16"]
    seeded_by_number = local.generator(1, profile="torch-exact")
    assert_same(make(seeded_by_number, **TORCH_CALLS["trunc"]), draw(seeded("torch", 1), **TORCH_CALLS["trunc"]))


def test_so_is_an_old_torchs_huge_shuffle(local, monkeypatch):
    import torch

    monkeypatch.setattr(torch, "__version__", "2.5.1")
    with pytest.raises(Unsupported, match=r"randperm.*torch 2\.6 or later"):
        local.generator(like=torch.Generator()).randperm(214_748_364, select=0)


def test_so_is_a_torch_without_avx2(local, monkeypatch):
    import torch

    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    assert list(refused_of(local)) == ["randn 16", "trunc", "short randn 16", "randn", "scaled"]


@pytest.mark.parametrize(
    ("version", "differing"),
    [  # as found by running those versions
        ("0.7.1", ["float32", "int8", "truncated", "exponential"]),
        ("0.8.1", ["float32", "truncated", "exponential"]),
        ("0.8.2", ["truncated"]),
        ("0.10.1", []),
        ("0.12.0.1", []),
        ("0.12.1", ["float32", "float16", "truncated", "exponential", "gumbel"]),
        ("0.13.0.dev20270101", ["float32", "float16", "truncated", "exponential", "gumbel"]),
    ],
)
def test_jax_is_refused_exactly_where_it_differs(monkeypatch, version, differing):
    import jax

    ours = JaxKey(1)
    recipes = {dtype: Normal(9, dtype=dtype, seed=ours, profile="jax") for dtype in ("float32", "float16", "bfloat16")}
    recipes |= {dtype: Uniform(9, 0, 99, dtype=dtype, seed=ours, profile="jax") for dtype in ("int8", "int32")}
    recipes["randperm"] = Randperm(9, seed=ours, profile="jax")
    recipes["truncated"] = Normal(9, low=-2, seed=ours, profile="jax")
    recipes |= {kind.operation: kind(9, seed=ours, profile="jax") for kind in (Exponential, Gumbel, Bernoulli)}
    keys = jax.random.key(1), jax.random.PRNGKey(1)
    monkeypatch.setattr(jax, "__version__", version)
    for name, recipe in recipes.items():
        assert recipe.with_seed(JaxKey.from_data(jax.random.key_data(keys[0]))) == recipe
        for key in keys:
            if name in differing:
                with pytest.raises(Unsupported, match=r"the profile matches jax 0\.(7|8|10|12)"):
                    recipe.with_seed(key)
            else:
                assert recipe.with_seed(key) == recipe


def test_the_profile_for_a_new_jax_takes_its_keys_and_no_older_ones(monkeypatch):
    import jax

    key = jax.random.key(1)
    monkeypatch.setattr(jax, "__version__", "0.12.0")
    with pytest.raises(Unsupported, match=r"matches jax 0\.12\.1 or later"):
        Normal(9, seed=key, profile="jax-0.12.1")
    monkeypatch.setattr(jax, "__version__", "0.12.1")
    assert Normal(9, seed=key, profile="jax-0.12.1") == Normal(9, seed=1, profile="jax-0.12.1-key")
    with pytest.raises(Unsupported, match=r"Use profile='jax-0\.12\.1'"):
        Normal(9, seed=key, profile="jax")


def test_a_jax_setting_that_changes_the_numbers_is_refused():
    import jax

    with jax.enable_x64(True), pytest.raises(Unsupported, match="jax_enable_x64 is True"):
        Bernoulli(9, seed=jax.random.key(1), profile="jax")
    jax.config.update("jax_high_dynamic_range_gumbel", True)
    try:
        with pytest.raises(Unsupported, match="jax_high_dynamic_range_gumbel is True"):
            Gumbel(9, seed=jax.random.key(1), profile="jax")
    finally:
        jax.config.update("jax_high_dynamic_range_gumbel", False)


def test_so_is_a_float64_exponential_beside_another_maths_library(local, monkeypatch):
    monkeypatch.setattr("tensorgen.values.live_frameworks.has_glibc_log1p", lambda: False)
    with pytest.raises(Unsupported, match="maths library"):
        local.generator(like=seeded("torch", 1)).exponential(3, dtype="float64")
