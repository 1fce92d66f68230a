"""The SDK's requests, as the server reads them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorgen import Bernoulli, Choice, Diagonal, Gpu, Linspace, Mixture, Normal, Randperm, Uniform
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.requests import Request
from tensorgen.wire import decode, encode
from tests.support.strategies import native_recipes, selections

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


@given(native_recipes(), st.data(), st.sampled_from(["", "cpu", "é" * 70]), st.none() | st.binary(max_size=200))
def test_any_request_reads_back_as_itself(recipe, data, device, state):
    state = state if hasattr(recipe, "seed") else None
    request = Request.of(recipe, device, data.draw(st.none() | selections(recipe.shape)), state)
    message = written(request)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    assert message.ByteSize() == size
    read = decode.request(recipe.operation, message)
    position = next((decode.state(value) for field, value in message.ListFields() if field.name == "generator"), None)
    assert (read.recipe, read.selection.shape, read.device, position) == (
        recipe,
        request.selection.shape,
        device,
        state,
    )
    assert np.array_equal(*(each.selection.flat_indices(0, request.selection.size) for each in (read, request)))


def test_a_request_with_every_kind_of_field():
    common = {"seed": 2**64 - 1, "dtype": "int64", "profile": "torch-cuda", "gpu": Gpu(132, 2048)}
    recipe = Uniform((2**40, 3), -(2**60), 0, diag=Diagonal(2, 3, -7), **common)
    message = encode.stream_request(Request.of(recipe, "cuda", np.s_[5::-2, None, 0], b"abc"))
    axes = [{"slice": {"start": 5, "step": -2}}, {"new_axis": True}, {"index": 0}]
    assert pb.UniformRequest.FromString(encode.resumed("Uniform", "uniform", message, 24)) == pb.UniformRequest(
        shape=[2**40, 3],
        low_integer="-1152921504606846976",
        high=0,
        diag={"num": 2, "step": 3, "value": -7},
        seed=2**64 - 1,
        dtype="DTYPE_INT64",
        profile="PROFILE_TORCH_CUDA",
        gpu={"sm_count": 132, "threads_per_sm": 2048},
        device="cuda",
        selection={"axes": axes},
        generator={"version": 1, "position": b"abc"},
        offset=24,
    )


def batched(recipes, device=None):
    message, _ = encode.batch_request([Request.of(recipe, device) for recipe in recipes])
    holders = pb.BatchRequest.FromString(message).items
    return [getattr(holder, holder.WhichOneof("request")) for holder in holders]


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.operation)
def test_a_known_recipe_takes_nothing_from_the_batch_before(recipe):
    batched([recipe.with_seed(5, 6)], "cuda")
    for seed, stream in ((0, 0), (127, 128), (2**64 - 1, 2**63), (0, 0)):
        reseeded = recipe.with_seed(seed, stream)
        read = decode.request(recipe.operation, *batched([reseeded]))
        assert (read.recipe, read.device) == (reseeded, "")


def test_a_batch_keeps_the_sign_of_each_zero():
    stops = [0.0, -0.0, -0.0, 0.0]
    messages = batched([Linspace(1, stop, 2, profile="numpy") for stop in stops])
    assert [str(message.stop) for message in messages] == ["0.0", "-0.0", "-0.0", "0.0"]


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
