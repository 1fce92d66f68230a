"""Arguments as people hold them, and the values that the SDK hands out."""

import copy
import dataclasses
import pickle
from decimal import Decimal

import ml_dtypes
import numpy as np
import pytest
from omegaconf import OmegaConf

import tensorgen
from tensorgen import DType, InvalidArgument, Linspace, Normal, Randperm, Uniform


@pytest.mark.parametrize("given", ["float32", "Float32", "torch.float32", np.float32, np.dtype("<f4"), DType.FLOAT32])
def test_dtypes(given):
    assert Uniform(1, dtype=given).dtype is DType.FLOAT32


@pytest.mark.parametrize(
    "given", [(3, 4), [3, 4.0], np.array([3, 4], np.uint8), (np.int64(3), np.array([4])), range(3, 5)]
)
def test_shapes(given):
    assert repr(Uniform(given).shape) == "(3, 4)"


def test_a_list_from_a_config_file_is_a_list(local):
    config = OmegaConf.create({"width": 4, "shape": [3, "${width}"], "pair": [2, 1]})
    rows = local.normal(config.shape, seed=1, select=config.pair)
    assert rows.tolist() == local.normal((3, 4), seed=1)[[2, 1]].tolist()
    assert tensorgen.Mixture(9, config.shape, config.pair, seed=1) == tensorgen.Mixture(9, [3, 4], [2, 1], seed=1)
    assert tensorgen.JaxKey.from_data(config.pair).data == (2, 1)
    for text in "34", b"34":
        with pytest.raises(InvalidArgument, match="shape="):
            Uniform(text)


@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype.is_float])
def test_the_facts_about_a_float_dtype(dtype):
    info = ml_dtypes.finfo(dtype.dtype)
    assert (dtype.max, 2.0**dtype.tiny_exponent) == (float(info.max), float(info.smallest_subnormal))
    assert (dtype.precision, 8 * dtype.itemsize) == (info.nmant + 1, info.bits)


def test_scalars():
    recipe = Linspace(ml_dtypes.bfloat16(1.5), np.array([2**63 + 1], np.uint64), 1e6, dtype=ml_dtypes.bfloat16)
    assert (recipe.start, recipe.stop, repr(recipe.num), recipe.dtype) == (1.5, 2**63 + 1, "1000000", "bfloat16")
    assert (Uniform(()).shape, Uniform(np.array(5)).shape, Uniform(1e3).shape) == ((), (5,), (1000,))


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        *[
            ({"shape": shape}, "shape")
            for shape in (-1, 2.5, "3", None, (3, None), (2**32, 2**31), (1,) * 33, [[2, 3]])
        ],
        *[({"dtype": dtype}, "dtype") for dtype in ("complex64", "uint64", ">f4", np.dtype(">f4"), 3, [], str)],
        *[({"seed": seed}, "seed") for seed in (2**64, -(2**63) - 1, 1.5, "1", 10**5000)],
        *[({"low": low}, "low") for low in ("0", 1j, np.nan, np.zeros(2), Decimal("0.1"), np.timedelta64(1, "ns"))],
        ({"profile": "tensorflow"}, "profile"),
        ({"diag": (1, 2)}, "diag"),
        ({"device": 0}, "device"),
        *[
            ({"select": key}, "select")
            for key in (3, -4, 1.0, True, "a", np.s_[::0], np.s_[0, 0], np.s_[..., ...], [3], [[0]])
        ],
        ({"select": np.array([True, False, True])}, "select"),
        *[
            ({"shape": (3, 3), "select": key}, "select")
            for key in ([3], [[0]], np.s_[:, [0]], np.s_[[0], 1:], np.s_[[0], [1]], np.s_[[0], :, :])
        ],
        ({"shape": (), "select": [0]}, "select"),
        ({"shape": (2, 2**61), "select": [0] * 4}, "select"),
        ({"stream": "\ud800"}, "stream"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_argument_is_named(client, arguments, field):
    with pytest.raises(InvalidArgument, match=f"^{field}=.+: expected .+") as caught:
        client.uniform(**{"shape": 3} | arguments)
    assert caught.value.field == field
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    "recipe", [Linspace(0, 1, 3), Uniform(3, diag=tensorgen.Diagonal(1, 0)), Randperm(3), Normal(3)]
)
def test_recipes_are_frozen_values_that_keep_their_drawn_seed(client, recipe):
    for twin in (pickle.loads(pickle.dumps(recipe)), copy.deepcopy(recipe), dataclasses.replace(recipe)):
        assert (twin, hash(twin)) == (recipe, hash(recipe))
        assert client.fetch(twin).tobytes() == client.fetch(recipe).tobytes()
    with pytest.raises(dataclasses.FrozenInstanceError):
        recipe.dtype = "int8"


def test_errors_survive_pickling():
    for name in tensorgen.__all__:
        kind = getattr(tensorgen, name)
        if isinstance(kind, type) and issubclass(kind, tensorgen.TensorgenError):
            error = pickle.loads(pickle.dumps(kind("why", field="n", retry_after=2.0)))
            assert (type(error), str(error), error.field, error.retry_after) == (kind, "why", "n", 2.0)


@pytest.mark.parametrize(
    "options",
    [
        {"target": []},
        {"target": "http://localhost:1"},
        {"timeout": 0},
        {"token": "a b"},
        {"tls": tensorgen.Tls("absent.pem")},
    ],
)
def test_a_bad_client_option_is_refused_at_once(options):
    with pytest.raises(InvalidArgument, match=next(iter(options))):
        tensorgen.Client(**options)


def test_a_closed_client_says_so(server):
    with server.client() as client:
        client.uniform(1)
    with pytest.raises(tensorgen.TensorgenError, match="closed"):
        client.uniform(1)


@pytest.mark.parametrize("timeout", [np.float32(60), np.int8(60), np.array(60.0), 1e10, 1e300, 10**30])
def test_a_timeout_may_be_any_kind_of_number_and_of_any_size(server, timeout):
    with server.client(timeout=timeout) as client:
        assert client.uniform(10**6).size == 10**6


def test_recipes_are_equal_only_if_their_bytes_are(either):
    plus, minus = (Linspace(1, zero, 2, profile="numpy") for zero in (0.0, -0.0))
    assert (plus != minus, len({plus, minus, Linspace(1.0, 0, 2, profile="numpy")})) == (True, 2)
    expected = [np.linspace(1, zero, 2).tobytes() for zero in (0.0, -0.0)]
    assert [either.fetch(recipe).tobytes() for recipe in (plus, minus)] == expected
    assert [array.tobytes() for array in either.batch([plus, minus])] == expected
