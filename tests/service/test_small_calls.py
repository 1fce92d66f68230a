"""Small tensors, which the host writes with their plan's kernel and no cursor."""

import contextlib

import grpc
import pytest

import tensorgen
from tensorgen import Bernoulli, Choice, Diagonal, Linspace, Mixture, Normal, Randperm, Uniform
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.wire.schema import SERVICE
from tensorgen_server import Server
from tensorgen_server.operations import planning
from tensorgen_server.operations.planning import constants_now, constants_of
from tests.support.devices import ScriptedDevice
from tests.support.processes import wait_until_idle
from tests.support.raw import joined, raw_stub
from tests.support.strategies import assert_same

SEEDS = [(5, 0), (0, 0), (5, 7), (2**64 - 1, 2**64 - 1)]
RECIPES = [
    Uniform((9, 9), -0.3, 0.4, diag=Diagonal(9, 9)),
    Uniform((2,) * 14, dtype="float64"),
    Normal((1,) * 30 + (33,), dtype="bfloat16"),
    Randperm(100, inverse=True),
    Bernoulli(77, 0.3),
    Choice(50, [1, 2, 3]),
    Mixture(50, [10, 20], [1, 2]),
]


@contextlib.contextmanager
def serving(**settings):
    with Server(backends="cpu", **settings) as server, grpc.insecure_channel(server.address) as channel:
        fetch = channel.unary_unary(f"/{SERVICE}/Fetch", response_deserializer=pb.FetchResponse.FromString)
        yield server, fetch


def uniform(shape=(8,), **fields):
    return pb.FetchRequest(uniform={"shape": shape, **fields}).SerializeToString()


@pytest.mark.parametrize("select", [None, slice(None, None, -2), [0, 0]])
@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.operation)
def test_each_seed_gets_the_bytes_of_the_reference(either, recipe, select):
    recipes = [recipe.with_seed(*seed) for seed in SEEDS]
    for each in recipes:
        assert_same(either.fetch(each, select=select), either.fetch(each, select=select, device="numpy"))
    for got, each in zip(either.batch(recipes), recipes, strict=True):
        assert_same(got, either.fetch(each, device="numpy"))


def test_a_call_with_no_seed_draws_a_new_one(local):
    with serving() as (_, fetch):
        first, second = fetch(uniform()), fetch(uniform())
    assert first.header.seed != second.header.seed
    assert first.data == local.uniform(8, seed=first.header.seed).tobytes()


@pytest.mark.parametrize("recipe", [Linspace(-1, 3, 2**16), Choice(50, range(1, 500), seed=1)], ids=["line", "choice"])
def test_ever_new_bounds_push_out_no_constants_that_are_in_use(recipe):
    constants = constants_now(recipe)
    for high in range(1, 20_000):
        constants_now(Uniform(1, 0, high, seed=1))
        if high % 5000 == 0:
            assert constants_of(recipe) is constants
    assert constants_of(recipe) is constants
    assert len(planning._cache) < 10_000


@pytest.mark.parametrize("offset", [0, 64, 2**20 + 64])
def test_small_items_lie_in_their_places(server, local, offset):
    """Among items that take a cursor, and across the end of a message."""
    sizes = [0 if k % 97 == 0 else 50_001 if k % 301 == 0 else 7 * k % 1500 for k in range(900)]
    recipes = [Uniform(size, seed=k, profile="native" if k % 50 else "torch") for k, size in enumerate(sizes)]
    expected = b"".join(local.fetch(each).tobytes() + bytes(-4 * each.size % 64) for each in recipes)
    items = [
        {"uniform": {"shape": each.shape, "seed": each.seed, "profile": f"PROFILE_{each.profile.upper()}"}}
        for each in recipes
    ]
    with raw_stub(server.address) as stub:
        assert len(expected) > 2**21
        assert joined(stub.Batch(pb.BatchRequest(items=items, offset=offset))) == expected[offset:]


def test_a_device_that_was_asked_for_does_the_work_each_time():
    device = ScriptedDevice()
    with serving(devices=[device], metrics_listen="127.0.0.1:0") as (server, _), server.client() as client:
        for seed in range(2):
            client.uniform(8, seed=seed)
            client.uniform(8, seed=seed, device="fake:0")
        assert device.fills[-2:] == [0, 1]
        with pytest.raises(tensorgen.InvalidArgument, match="device"):
            client.uniform(8, seed=1, device="absent")
        wait_until_idle(server)
