"""The arrays that come back, `out=`, streams and batches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

import tensorgen
from tensorgen import InvalidArgument, Linspace, Normal, Randperm, Uniform
from tests.support.strategies import assert_same


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (5, 7), (1500, 1500)])
def test_results_are_writable_contiguous_and_aligned(either, shape):
    got = either.uniform(shape, dtype="bfloat16")
    assert (type(got), got.shape, got.dtype.name) == (np.ndarray, shape, "bfloat16")
    assert got.flags.c_contiguous
    assert got.size == 0 or got.ctypes.data % 64 == 0
    got[...] = 1


@pytest.mark.parametrize(
    "make",
    [np.empty, lambda shape: np.empty(shape, order="F"), lambda shape: np.empty((shape[0], 2 * shape[1]))[:, ::2]],
)
def test_out_is_filled_and_returned(either, local, make):
    out = make((900, 700))
    assert either.uniform((900, 700), seed=1, dtype="float64", out=out) is out
    np.testing.assert_array_equal(out, local.uniform((900, 700), seed=1, dtype="float64"))


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.empty(5, "f4"), "out.shape"),
        (np.empty(4, "f8"), "out.dtype"),
        (np.empty(4, ">f4"), "out.dtype"),
        (np.frombuffer(bytes(16), "f4"), "writable"),
        ([0.0] * 4, "a NumPy array"),
        (as_strided(np.empty(4, "f4"), (4,), (0,)), "do not share memory"),
        (as_strided(np.empty(4, "f4"), (4,), (2,)), "do not share memory"),
    ],
)
def test_a_wrong_out_is_refused(either, out, message):
    with pytest.raises(InvalidArgument, match=message):
        either.uniform(4, out=out)


@given(axes=st.lists(st.tuples(st.integers(1, 4), st.integers(-7, 7)), min_size=1, max_size=3))
def test_out_is_refused_exactly_if_two_elements_share_memory(local, axes):
    shape, steps = zip(*axes, strict=True)
    out = as_strided(np.zeros(200, "f4")[100:], shape, [4 * step for step in steps])
    if len({np.dot(index, steps) for index in np.ndindex(shape)}) < out.size:
        with pytest.raises(InvalidArgument, match="share memory"):
            local.uniform(shape, seed=1, out=out)
    else:
        np.testing.assert_array_equal(local.uniform(shape, seed=1, out=out), local.uniform(shape, seed=1))


@pytest.mark.parametrize("key", [range(9), range(8, -1, -3), range(-9, 0, 4), range(-3, 4), range(4, 4), range(2, 3)])
def test_a_range_selects_what_a_list_of_it_does(either, key):
    assert_same(either.uniform(9, seed=1, select=key), either.uniform(9, seed=1)[list(key)])


@pytest.mark.parametrize("dtype", ["int8", "uint8", ">i4", "int64", "uint64"])
def test_indices_of_any_integer_type_are_checked_and_resolved(either, dtype):
    limits = np.iinfo(dtype)
    inside = np.array([8, 0, max(limits.min, -9), 3], dtype)
    assert_same(either.uniform(9, seed=1, select=inside), either.uniform(9, seed=1)[inside])
    for outside in {9, limits.max, max(limits.min, -10), limits.min} - {0}:
        with pytest.raises(IndexError, match=f"select={outside}"):
            either.uniform(9, select=np.array([0, outside], dtype))


def test_a_huge_range_costs_what_a_slice_does(either):
    recipe = Uniform(10**12, seed=1, dtype="int8", high=100)
    with pytest.raises(tensorgen.ResourceExhausted, match="stream"):
        either.fetch(recipe, select=range(10**12))
    with either.stream(recipe, select=range(5, 10**12)) as stream:
        assert_same(next(stream)[:9], either.fetch(recipe, select=np.s_[5:14]))
    with pytest.raises(InvalidArgument, match="select="):
        either.uniform(9, select=range(10**12))


def test_a_result_too_large_for_memory_is_refused_before_any_call(local):
    for client in (local, tensorgen.Client("127.0.0.1:1")):
        for shape in (10**12, 2**63 - 1):
            with pytest.raises(tensorgen.ResourceExhausted, match="select="):
                client.uniform(shape)


@pytest.mark.slow
def test_a_tensor_over_2_gib_arrives(client, local):
    recipe = Uniform(2**29 + 1000, seed=1)
    got = client.fetch(recipe)
    for part in (np.s_[2**29 - 9 :], np.s_[::4099]):
        np.testing.assert_array_equal(got[part], local.fetch(recipe, select=part))


def test_a_stream_has_its_header_first_and_flat_writable_chunks(either, local):
    recipe = Normal((3, 500_000))
    with either.stream(recipe, select=np.s_[1:]) as stream:
        assert stream.header == tensorgen.Header(np.dtype("float32"), (2, 500_000), recipe.seed, "cpu")
        chunks = list(stream)
    assert len(chunks) == 2
    assert all(chunk.flags.writeable for chunk in chunks)
    assert_same(np.concatenate(chunks), local.fetch(recipe)[1:].reshape(-1))
    empty = either.stream(Linspace(0, 1, 0))
    assert (empty.header.shape, empty.header.seed, list(empty)) == ((0,), None, [])


@pytest.mark.parametrize(
    "recipes",
    [
        [],
        [Uniform(1024, seed=seed, stream=seed % 3) for seed in range(100)],
        [
            Linspace(0, 1, 5),
            Uniform((), dtype="float16"),
            Uniform(0),
            Randperm(9, dtype="int8"),
            Normal((2, 3)),
            Normal((2, 3)),
        ],
        [
            Uniform(3, profile="torch"),
            Uniform(3, profile="torch"),
            Uniform(700_001),
            Randperm(300_000, profile="numpy"),
        ],
        [Uniform(2, 0, 1 + seed // 2) for seed in range(5000)],
    ],
)
def test_a_batch_equals_its_calls(either, local, recipes):
    for got, recipe in zip(either.batch(iter(recipes)), recipes, strict=True):
        assert_same(got, local.fetch(recipe))
        assert got.flags.writeable


@pytest.mark.parametrize("position", [0, 57, 4500])
@pytest.mark.parametrize(
    ("member", "kind", "field"),
    [
        (Uniform(3, 2, 1), InvalidArgument, "high"),
        (Normal(3, profile="paddle"), tensorgen.Unsupported, "profile"),
        (7, InvalidArgument, "recipe"),
    ],
)
def test_an_invalid_member_is_named_by_its_position(either, position, member, kind, field):
    with pytest.raises(kind, match=rf"^batch\[{position}\]: {field}=") as caught:
        either.batch([*(Uniform(3, seed=seed) for seed in range(position)), member, Uniform(3)])
    assert caught.value.field == f"batch[{position}].{field}"


@pytest.mark.parametrize(("low", "high", "dtype"), [(-5, 5, "uint16"), (-5, 300, "uint32"), (0, 2**16 + 1, "uint16")])
def test_a_recipe_is_checked_as_it_was_given_and_not_as_it_would_travel(either, low, high, dtype):
    with pytest.raises(InvalidArgument, match=dtype):
        either.uniform(10**6, low, high, dtype=dtype)


@pytest.mark.parametrize("profile", ["native", "torch", "numpy", "jax"])
@pytest.mark.parametrize("rows", [[17, 4, 17], [0, 0, 1], [2, 3, -1], [], range(-2, 3), range(9, 2, -3)], ids=str)
def test_a_list_selects_rows(either, profile, rows):
    for shape in ((30, 7, 700), (30, 1), (30, 0)):
        recipe = tensorgen.Uniform(shape, seed=1, profile=profile)
        expected = either.fetch(recipe)[list(rows)]
        for key in (rows, np.s_[rows, :], np.s_[rows, ...]):
            assert_same(either.fetch(recipe, select=key), expected)


def test_many_rows_of_a_huge_table_cost_only_themselves(client, local):
    table, ids = tensorgen.Normal((10**12, 768), seed=0), np.random.default_rng(0).integers(10**12, size=2000)
    assert_same(client.lazy(table)[ids], np.stack([local.fetch(table, select=at) for at in ids]))
