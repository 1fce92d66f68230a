"""The requests that the SDK writes, as protobuf reads them."""

import numpy as np
import pytest

from tensorgen import Bernoulli, Choice, Mixture, Normal, Randperm, Uniform
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.requests import Request
from tensorgen.wire import decode, encode

RECIPES = [
    Uniform((3, 4), -1, 2**60, dtype="int64"),
    Normal(()),
    Randperm(9, inverse=True),
    Bernoulli(5, 0.3),
    Choice(5, range(1, 101)),
    Mixture(50, [10, 20], [1, 2]),
]


def written(request):
    holder = pb.FetchRequest.FromString(encode.fetch_request(request))
    return getattr(holder, holder.WhichOneof("request"))


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.operation)
def test_a_known_recipe_takes_nothing_from_the_call_before(recipe):
    written(Request.of(recipe.with_seed(5, 6), "cuda", select=(None,), state=b"12345678"))
    for seed, stream in ((0, 0), (127, 128), (2**64 - 1, 2**63), (0, 0)):
        reseeded = recipe.with_seed(seed, stream)
        read = decode.request(recipe.operation, written(Request.of(reseeded)))
        assert (read.recipe, read.selection.shape, read.device, read.state) == (reseeded, recipe.shape, "", None)


@pytest.mark.parametrize(
    ("select", "named"),
    [
        (np.s_[:], 0),
        (np.s_[1], 1),
        (np.s_[:, 1:], 2),
        (np.s_[None, :], 1),
        (np.s_[..., None], 4),
        (np.s_[..., ::-1], 3),
    ],
)
def test_the_last_axes_are_not_named_if_they_are_whole(client, local, select, named):
    recipe = Uniform((2, 3, 4), seed=1)
    assert len(written(Request.of(recipe, select=select)).selection.axes) == named
    np.testing.assert_array_equal(client.fetch(recipe, select=select), local.fetch(recipe)[select], strict=True)
