"""One value everywhere."""

import json
import math
import pickle

import numpy as np
import pytest

import tensorgen
from tensorgen import DType, Full, InvalidArgument, Unsupported
from tensorgen.values.dtypes import FLOATS
from tests.support.strategies import assert_same

SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("dtype", DType)
def test_it_is_numpys_full_locally_and_over_grpc(local, client, dtype):
    for value in (dtype.min, dtype.max, 1, *([*SPECIAL, 0.1, -1e-60] if dtype.is_float else [])):
        expected = np.full((3, 37), float(value) if dtype.is_float else value, dtype.dtype)
        for each in (local, client):
            assert_same(each.full((3, 37), value, dtype=dtype), expected)


def test_the_value_is_rounded_once(local):
    assert local.full((), 1 + 2**-8 + 2**-40, dtype="bfloat16").item() == 1 + 2**-7  # through float32 it would be 1
    assert local.full((), 2**60 + 2**36 + 1).item() == 2**60 + 2**37  # and through float64, 2**60


@pytest.mark.parametrize("dtype", FLOATS)
def test_recipes_that_differ_only_in_the_sign_of_zero_stay_apart(client, dtype):
    arrays = client.batch([Full(2, value, dtype=dtype) for value in SPECIAL])
    assert_same(np.stack(arrays)[:, 0], np.array(SPECIAL, dtype.dtype))
    assert Full(2, 0.0) != Full(2, -0.0)


@pytest.mark.parametrize("value", [*SPECIAL, 2**63 - 1])
def test_any_value_survives_strict_json_and_pickling(value):
    recipe = Full((2, 3), value)
    json.loads(recipe.to_json(), parse_constant=pytest.fail)
    assert {recipe, tensorgen.from_json(recipe.to_json()), pickle.loads(pickle.dumps(recipe))} == {recipe}


def test_json_may_say_true(local):
    recipe = tensorgen.from_json('{"op": "full", "shape": [2], "value": true, "dtype": "bool"}')
    assert local.fetch(recipe).tolist() == [True, True]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(0.5, "int8"), (128, "int8"), (2, "bool"), (math.nan, "int64"), (math.inf, "uint8"), (7e4, "fp16"), ("1", None)],
)
def test_a_value_that_the_dtype_cannot_hold_is_refused(client, value, dtype):
    with pytest.raises(InvalidArgument, match="value="):
        client.full(3, value, dtype=dtype)


def test_it_is_native_only(local):
    with pytest.raises(Unsupported, match="full"):
        local.full(3, 1, profile="torch")
