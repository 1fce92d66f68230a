"""JAX's keys as seeds."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorgen import InvalidArgument, JaxKey, Normal, Uniform, Unsupported
from tests.support.frameworks import require_jax_normal
from tests.support.strategies import assert_same

frameworks = pytest.mark.frameworks


def test_the_keys_that_jax_0_10_prints():
    assert [key.data for key in JaxKey(0).split()] == [(1797259609, 2579123966), (928981903, 3453687069)]
    assert [key.data for key in JaxKey(42).split()] == [(1832780943, 270669613), (64467757, 2916123636)]


def test_a_key_is_a_value():
    key = JaxKey(0).split(3)[1].fold_in(7)
    assert eval(repr(key)) == pickle.loads(pickle.dumps(key)) == JaxKey.from_data(np.array(key.data)) == key
    assert len({key, key.fold_in(0), key.split()[0]}) == 2


def test_both_words_of_a_key_count_and_an_integer_seed_keeps_its_meaning(either):
    key = JaxKey.from_data((5, 9))
    by_key, by_integer, by_lower = (either.uniform(4, seed=seed, profile="jax") for seed in (key, key.seed, JaxKey(9)))
    assert_same(by_integer, by_lower)
    assert not np.intersect1d(by_key, by_lower).size
    assert_same(either.uniform(4, seed=np.array([5, 9], np.uint32), profile="jax"), by_key)
    assert Uniform(4, seed=1, profile="jax").with_seed(key) == Uniform(4, seed=key.seed, profile="jax-key")


def test_a_batch_of_keys_and_integers(either):
    recipes = [Normal(9, seed=seed, profile="jax") for seed in (*JaxKey(1).split(3), JaxKey(1).split()[0].seed)]
    for got, recipe in zip(either.batch(recipes), recipes, strict=True):
        assert_same(got, either.fetch(recipe))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Normal(3, seed=JaxKey(1)), "a key needs profile='jax'"),
        (lambda: Normal(3, seed=np.array([1, 2]), profile="jax"), "seed="),
        (lambda: JaxKey(0).fold_in(-1), "0 to 4294967295"),
        (lambda: JaxKey(0).split(10**9), "0 to 1048576"),
        (lambda: JaxKey.from_data([1, 2, 3]), "two 32-bit words"),
        (lambda: JaxKey(None), "seed=None"),
    ],
)
def test_a_refusal_names_its_cause(call, message):
    with pytest.raises(InvalidArgument, match=message):
        call()


@frameworks
@settings(max_examples=40)
@given(seed=st.integers(-(2**63), 2**63 - 1), x64=st.booleans(), num=st.integers(1, 5), data=st.integers(0, 2**32 - 1))
def test_splitting_and_folding(seed, x64, num, data):
    import jax

    with jax.enable_x64(x64):
        theirs = [jax.random.fold_in(key, data) for key in jax.random.split(jax.random.key(seed), num)]
    ours = [key.fold_in(data) for key in JaxKey(seed, x64=x64).split(num)]
    assert [list(key.data) for key in ours] == [jax.random.key_data(key).tolist() for key in theirs]


@frameworks
def test_jaxs_own_keys_and_scalars(client):
    import jax

    require_jax_normal("float32")
    for key in (jax.random.split(jax.random.key(1))[1], jax.random.split(jax.random.PRNGKey(1))[1]):
        assert_same(client.normal(99, seed=key, profile="jax"), jax.random.normal(key, (99,)))
    assert Normal(3, seed=jax.numpy.uint32(5), profile="jax") == Normal(3, seed=5, profile="jax")


@frameworks
def test_keys_that_would_give_other_numbers_are_refused():
    import jax

    def recipe(key):
        return Normal(3, seed=key, profile="jax")

    with pytest.raises(Unsupported, match="a key of rbg"):
        recipe(jax.random.key(1, impl="rbg"))
    with jax.threefry_partitionable(False), pytest.raises(Unsupported, match="jax_threefry_partitionable is off"):
        recipe(jax.random.key(1))
    with pytest.raises(InvalidArgument, match="one key"):
        recipe(jax.random.split(jax.random.key(1)))
    with pytest.raises(InvalidArgument, match="outside jit"):
        jax.jit(recipe)(jax.random.key(1))


@pytest.mark.frameworks
@pytest.mark.parametrize("data", [np.int32(-1), np.int8(-3), np.int64(2**32 + 5), np.uint64(2**63 + 1), np.array(-7)])
def test_a_typed_integer_wraps_as_in_jax(data):
    import jax

    theirs = jax.random.key_data(jax.random.fold_in(jax.random.key(1), data))
    assert list(JaxKey(1).fold_in(data).data) == theirs.tolist()
