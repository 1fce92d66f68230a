"""Random cases beside the frameworks themselves. Only NumPy's and Python's run without the `frameworks` extra."""

from hashlib import sha256

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tensorgen import DType
from tensorgen.arrays.interop import from_torch
from tensorgen.values.dtypes import FLOATS, INTEGERS
from tensorgen.values.versions import version_of
from tests.support import calls as script
from tests.support.calls import bounds, make, sizes
from tests.support.frameworks import draw, draw_jax, jax_matches, require_jax_normal, seeded
from tests.support.strategies import assert_same, seeds

dtypes = st.sampled_from(FLOATS + INTEGERS)

frameworks = pytest.mark.frameworks
floats = st.sampled_from(FLOATS)
WIDE = st.sampled_from([DType.FLOAT32, DType.FLOAT64, DType.INT32, DType.INT64])


def calls(*kinds):
    return st.lists(st.tuples(st.sampled_from(kinds), sizes, bounds), min_size=1, max_size=5)


def ends(dtype):
    return st.floats(max(dtype.min / 2, -1e12), min(dtype.max / 2, 1e12)).map(lambda x: round(x, 6))


@pytest.mark.parametrize("profile", ["numpy", "numpy-legacy", "python", pytest.param("torch-exact", marks=frameworks)])
@given(seed=seeds, data=st.data())
def test_a_script(client, profile, seed, data):
    seed %= 2**32 if profile == "numpy-legacy" else 2**64
    ours, theirs = client.generator(seed, profile=profile), seeded(profile, seed)
    for call in data.draw(st.lists(script.calls(profile), min_size=2, max_size=6)):
        select = data.draw(st.sampled_from([(), (), np.s_[3::7], np.s_[-9:], np.s_[:5], np.s_[::-999]]))
        assert_same(make(ours, **call, select=select), draw(theirs, **call)[select].copy())


@given(
    data=st.data(), dtype=dtypes.filter(lambda dtype: dtype is not DType.BFLOAT16), num=sizes, endpoint=st.booleans()
)
def test_numpy_linspace(client, data, dtype, num, endpoint):
    arguments = data.draw(ends(dtype)), data.draw(ends(dtype)), num
    got = client.linspace(*arguments, endpoint=endpoint, dtype=dtype, profile="numpy")
    assert_same(got, np.linspace(*arguments, endpoint=endpoint, dtype=dtype.dtype))


@frameworks
@given(seed=seeds, sequence=calls("uniform", "randint", "randperm", "normal"), data=st.data())
def test_torch_sequences(client, seed, sequence, data):
    import torch

    torch.manual_seed(seed)
    ours = client.generator(seed, profile="torch")
    for kind, size, (low, high) in sequence:
        dtype = data.draw(dtypes.filter(lambda dtype, kind=kind: dtype.is_float != (kind == "randint")))
        theirs = torch.empty(size, dtype=getattr(torch, dtype))
        if kind == "randperm":
            assert_same(ours.randperm(size), torch.randperm(size).numpy())
        elif kind == "uniform":
            assert_same(ours.uniform(size, low, high, dtype=dtype), from_torch(theirs.uniform_(low, high)))
        elif kind == "randint":
            low = data.draw(st.integers(dtype.min, dtype.max - 1))
            high = min(low + data.draw(st.integers(1, 2**64) | st.sampled_from([2**28 - 1, 2**28])), dtype.max)
            assert_same(ours.uniform(size, low, high, dtype=dtype), theirs.random_(low, high).numpy())
        else:
            got, expected = ours.normal(size, 0.25, 1.5, dtype=dtype), from_torch(theirs.normal_(0.25, 1.5))
            one_place = 2.0 ** (1 - dtype.precision) * (dtype.itemsize == 2)
            atol = 1e-13 if dtype is DType.FLOAT64 else 1e-5
            np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), rtol=one_place, atol=atol)
    assert_same(ours.uniform(4), torch.rand(4).numpy())


@frameworks
def test_torch_integers_over_all_of_int64(client):
    import torch

    torch.manual_seed(1)
    expected = torch.empty(9, dtype=torch.int64).random_(-(2**63), None).numpy()
    assert_same(client.uniform(9, -(2**63), 2**63, seed=1, dtype="int64", profile="torch"), expected)


@frameworks
@given(data=st.data(), dtype=dtypes, num=sizes.filter(lambda size: size < 65000))
def test_torch_linspace(client, data, dtype, num):
    import torch

    assume(version_of("torch") < (2, 15) or dtype not in ("float16", "bfloat16"))  # which later versions changed
    arguments = data.draw(ends(dtype)), data.draw(ends(dtype)), num
    expected = from_torch(torch.linspace(*arguments, dtype=getattr(torch, dtype)))
    assert_same(client.linspace(*arguments, dtype=dtype, profile="torch"), expected)


def from_paddle(tensor, dtype):
    return tensor.numpy().view(dtype.dtype)


@frameworks
@given(seed=seeds, sequence=calls("uniform", "randperm", "operator", "linspace"), data=st.data())
def test_paddle_sequences(client, seed, sequence, data):
    import paddle

    paddle.seed(seed)
    ours = client.generator(seed, profile="paddle")
    for kind, size, (low, high) in sequence:
        size, dtype = size + 1, data.draw(WIDE if kind in ("randperm", "linspace") else floats)
        if kind == "randperm":
            got, theirs = ours.randperm(size, dtype=dtype), paddle.randperm(size, dtype.value)
        elif kind == "linspace":
            got = client.linspace(low, high, size, dtype=dtype, profile="paddle")
            theirs = paddle.linspace(*(paddle.to_tensor(end, "float64") for end in (low, high)), size, dtype.value)
        elif kind == "uniform":
            got, theirs = ours.uniform(size, low, high, dtype=dtype), paddle.uniform([size], dtype.value, low, high)
        else:
            own = data.draw(st.integers(-(2**31), 2**31 - 1).filter(bool))
            got = client.uniform(size, low, high, seed=own, dtype=dtype, profile="paddle-op")
            theirs = paddle.uniform([size], dtype.value, low, high, seed=own)
        assert_same(got, from_paddle(theirs, dtype))


@frameworks
@settings(max_examples=60)
@given(
    seed=st.integers(-(2**63), 2**63 - 1), size=st.sampled_from([0, 5, 1625, 1626, 40_000]), pair=bounds, dtype=floats
)
def test_jax(client, seed, size, pair, dtype):
    import jax

    is_wide = dtype is DType.FLOAT64
    with jax.enable_x64(is_wide):
        key = jax.random.key(seed)
        uniform, order = jax.random.uniform(key, (size,), dtype.dtype, *pair), jax.random.permutation(key, size)
    assert_same(client.uniform(size, *pair, seed=seed, dtype=dtype, profile="jax"), uniform)
    assert_same(client.randperm(size, seed=seed, dtype="int64" if is_wide else None, profile="jax"), order)


@frameworks
@settings(max_examples=200)
@given(key=seeds, call=script.calls("jax-key", sizes=st.sampled_from([0, 5, 40_001])))
def test_a_jax_key(client, key, call):
    assume(jax_matches(**call))
    assert_same(make(client, **call, seed=key, profile="jax-key"), draw_jax(divmod(key, 2**32), **call))


@frameworks
@pytest.mark.parametrize(("dtype", "values"), [("bfloat16", 2**7), ("float16", 2**10), ("float32", 2**22)])
def test_every_normal_value_of_jax_or_in_float32_most(local, dtype, values):
    require_jax_normal(dtype)
    got = local.normal(2**23, seed=1, dtype=dtype, profile="jax")
    assert_same(got, draw_jax((0, 1), "normal", dtype, [2**23]))
    assert np.unique(got.astype(np.float32)).size > 0.9 * values


@frameworks
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_exact_in_bulk_and_at_every_small_size(local, dtype):
    ours, theirs = local.generator(5, profile="torch-exact"), seeded("torch-exact", 5)
    for size in [2**24 + 3, *range(70), *[15] * 2000]:
        assert_same(ours.normal(size, dtype=dtype), draw(theirs, "normal", dtype=dtype, shape=[size]))


@frameworks
def test_a_model_and_its_latents(client):
    import torch

    torch.manual_seed(42)
    linear, embedding = torch.nn.Linear(300, 200), torch.nn.Embedding(1000, 77)
    latents = [torch.randn(1, 4, 64, 64, dtype=dtype) for dtype in (torch.float32, torch.float16, torch.bfloat16)]
    rng, bound = client.generator(42, profile="torch-exact"), 300**-0.5
    ours = [rng.uniform((200, 300), -bound, bound), rng.uniform(200, -bound, bound), rng.normal((1000, 77))]
    ours += [rng.normal(latent.shape, dtype=latent.dtype) for latent in latents]
    theirs = map(from_torch, [linear.weight, linear.bias, embedding.weight, *latents])
    assert [sha256(each).digest() for each in map(np.ndarray.tobytes, ours)] == [
        sha256(each.tobytes()).digest() for each in theirs
    ]
