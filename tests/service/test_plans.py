"""A small call is one step with no task, and one that has come before is not decoded again for other seeds."""

import contextlib
import zlib
from unittest import mock

import grpc
import numpy as np
import pytest

import tensorgen
from tensorgen import Bernoulli, Choice, Diagonal, Linspace, Mixture, Normal, Randperm, Uniform
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.wire import decode, frames
from tensorgen.wire.schema import SERVICE
from tensorgen_server import Server
from tensorgen_server.engine.items import KEPT_TABLE_BYTES
from tensorgen_server.engine.task import Task
from tensorgen_server.operations.planning import constants_now, constants_of
from tensorgen_server.service import plans, requests
from tests.support.devices import ScriptedDevice
from tests.support.processes import metric, wait_until, wait_until_idle
from tests.support.raw import NARROW_WINDOW, joined, raw_stub
from tests.support.strategies import assert_same

pytestmark = pytest.mark.usefixtures("empty_plan_cache")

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


def planning():
    return mock.patch.object(Task, "plan", autospec=True, side_effect=Task.plan)


def no_planning():
    return mock.patch.object(Task, "plan", side_effect=AssertionError)


@pytest.mark.parametrize("select", [None, slice(None, None, -2), [0, 0]])
@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.operation)
def test_other_seeds_get_their_own_bytes_without_planning(client, recipe, select):
    recipes = [recipe.with_seed(*seed) for seed in SEEDS]
    expected = [client.fetch(each, select=select, device="numpy") for each in recipes]
    with no_planning():
        client.fetch(recipe, select=select)
    with no_planning(), mock.patch.object(decode, "request", side_effect=AssertionError):
        for each, tensor in zip(recipes, expected, strict=True):
            assert_same(client.fetch(each, select=select), tensor)


@pytest.mark.parametrize(
    ("recipe", "select", "has_plan"),
    [
        (Uniform(2**16), None, True),
        (Normal((300, 300), dtype="float16"), np.s_[:, 100:], True),
        (Bernoulli(2**18, 0.3), None, True),
        (Uniform(2**16), np.s_[::2], False),
        (Choice(2**14 + 1, [1, 2, 3]), None, False),
    ],
)
def test_a_larger_result_has_a_plan_only_if_it_is_quick_work(client, recipe, select, has_plan):
    client.fetch(recipe, select=select)
    other = recipe.with_seed(3)
    expected = client.fetch(other, select=select, device="numpy")
    with planning() as plan:
        assert_same(client.fetch(other, select=select), expected)
    assert plan.called != has_plan


@pytest.mark.parametrize(
    ("recipes", "has_plan"),
    [
        ([Uniform(1024)] * 16, True),
        ([Uniform(1024, dtype="float64")] * 16, True),
        ([Uniform(3), Uniform(3), Linspace(0, 1, 5), Randperm(9), Uniform(3), Bernoulli(77, 0.3)], True),
        ([Uniform(2**16, dtype="float64")], True),
        ([Uniform(100 + k) for k in range(40)], True),
        ([Uniform(1 + k % 100) for k in range(256)], True),
        ([Uniform(1 + k % 100) for k in range(257)], False),
        ([Uniform(1024)] * 64, True),
        ([Uniform(1024)] * 65, False),
        ([Uniform(2**16), Normal(3)], True),
        ([Uniform(2**14 + k) for k in range(4)] + [Normal(3)], False),
        ([Uniform(3), Uniform(0)], False),
        ([Uniform(3), Uniform(3, profile="torch")], False),
    ],
)
def test_a_batch_has_a_plan_if_all_of_it_is_a_few_steps(client, recipes, has_plan):
    def seeded(first):
        return [
            each if isinstance(each, Linspace) else each.with_seed(first + k, k * (each.profile == "native"))
            for k, each in enumerate(recipes)
        ]

    client.batch(seeded(0))
    expected = client.batch(seeded(2**31), device="numpy")
    with planning() as plan:
        for got, tensor in zip(client.batch(seeded(2**31)), expected, strict=True):
            assert_same(got, tensor)
    assert plan.called != has_plan


def test_a_raw_batch_gets_the_same_message_from_its_plan():
    def request(seed, **fields):
        return pb.BatchRequest(items=[{"uniform": {"shape": [3], "stream": seed}, "seeds": [seed, 2], **fields}])

    with serving() as (server, fetch), grpc.insecure_channel(server.address) as channel:
        batch = channel.unary_stream(f"/{SERVICE}/Batch", pb.BatchRequest.SerializeToString)
        planned = list(batch(request(1)))
        fetch(uniform([100], seed=1))  # which leaves its bytes where the batch has padding
        with no_planning():
            assert list(batch(request(9))) != planned == list(batch(request(1)))
        with pytest.raises(grpc.RpcError, match="streams"):
            list(batch(request(1, streams=[1])))


def test_a_batch_from_a_plan_that_is_left_unread_holds_a_slot_until_it_times_out():
    request = pb.BatchRequest(items=[{"uniform": {"shape": [4096], "seed": 1}}]).SerializeToString()
    with (
        serving(metrics_listen="127.0.0.1:0", stall_timeout=1) as (server, _),
        grpc.insecure_channel(server.address, NARROW_WINDOW) as channel,
    ):
        batch = channel.unary_stream(f"/{SERVICE}/Batch")
        list(batch(request))
        wait_until_idle(server)
        with no_planning():
            unread = batch(request, timeout=60)
            wait_until(lambda: metric(server.metrics_address, "streams") == 1)
            wait_until_idle(server)
        with pytest.raises(grpc.RpcError, match="--stall-timeout"):
            list(unread)


def test_a_linspace_and_a_call_with_no_seed_have_plans_too(local):
    with serving(metrics_listen="127.0.0.1:0") as (server, fetch), server.client() as client:
        client.fetch(Linspace(0, 2, 3))
        fetch(uniform(seed=0))
        with no_planning():
            assert client.fetch(Linspace(0, 2, 3)).tolist() == [0, 1, 2]
            first, second = fetch(uniform()), fetch(uniform())
        assert first.header.seed != second.header.seed
        assert first.data == local.uniform(8, seed=first.header.seed).tobytes()
        wait_until(lambda: metric(server.metrics_address, "calls_total", operation="uniform", device="cpu") == 3)


@pytest.mark.parametrize("fields", [{"offset": 8}, {"generator": {}}, {"profile": "PROFILE_TORCH"}])
def test_a_call_that_needs_more_than_the_step_gets_the_same_answer_twice(fields):
    with serving() as (_, fetch):
        assert fetch(uniform(seed=1)) != fetch(uniform(seed=1, **fields)) == fetch(uniform(seed=1, **fields))


def test_a_compressed_request_that_protobuf_could_parse_is_not_taken_for_another():
    other = pb.FetchRequest.FromString(uniform(seed=2))
    with mock.patch.object(requests, "parse", return_value=other):
        assert requests.read_short("Fetch", b"") is not None
        assert requests.read_short("Fetch", zlib.compress(uniform(seed=1))) is None


@pytest.mark.parametrize(
    "ask",
    [
        lambda client, **options: client.normal((7, 11, 13), 0.125, seed=1, **options),
        lambda client, **options: client.uniform((10**9, 64), seed=1, select=123_456_789, **options),
        lambda client, **options: client.linspace(-0.3, 71, 100, **options),
        lambda client, **options: client.randperm(10**9, seed=1, select=np.arange(1000) ** 2, **options),
        lambda client, **options: client.batch([Normal(1237, seed=1), Randperm(1238, seed=2)], **options)[1],
    ],
    ids=["shape", "row", "linspace", "indices", "batch"],
)
def test_a_small_call_that_is_new_needs_no_task(client, ask):
    with no_planning():
        tensor = ask(client)
    assert_same(tensor, ask(client, device="numpy"))


@pytest.mark.parametrize("recipe", [Linspace(-1, 3, 2**16), Choice(50, range(1, 500), seed=1)], ids=["line", "choice"])
def test_nor_does_one_whose_table_is_too_large_for_its_plan(client, recipe):
    expected = client.fetch(recipe, device="numpy")
    assert constants_of(recipe).table_bytes > KEPT_TABLE_BYTES
    with no_planning():
        assert_same(client.fetch(recipe), expected)


@pytest.mark.parametrize("select", [None, slice(None, None, -2), [0, 0]])
@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.operation)
def test_an_embedded_call_needs_none_either(local, recipe, select):
    for seed in SEEDS:
        seeded = recipe.with_seed(*seed)
        expected = local.fetch(seeded, select=select, device="numpy")
        strided = np.zeros((*expected.shape, 2), expected.dtype)[..., 0]
        with no_planning():
            assert_same(local.fetch(seeded, select=select), expected)
            assert local.fetch(seeded, select=select, out=strided) is strided
        assert_same(strided.copy(), expected)


@pytest.mark.parametrize("profile", ["native", "torch", "numpy"])
def test_a_generators_calls_share_a_plan_with_lone_ones_and_keep_their_own_positions(client, local, profile):
    ours, theirs = (each.generator(8, profile=profile) for each in (client, local))
    lone = client.randperm(61, seed=8, profile=profile)
    with mock.patch.object(decode, "request", side_effect=AssertionError):
        for _ in range(3):
            assert_same(ours.randperm(61), theirs.randperm(61))
            assert_same(client.randperm(61, seed=8, profile=profile), lone)


@pytest.mark.parametrize("fullness", [0, 0.6, 1])
def test_a_request_is_decoded_once_however_full_the_cache_is(empty_plan_cache, fullness):
    empty_plan_cache.put("others", None, int(fullness * plans.KEPT_BYTES))
    with mock.patch.object(decode, "request", side_effect=decode.request) as decoding:
        assert all(requests.read_short("Fetch", uniform(seed=seed)) for seed in range(3))
    assert decoding.call_count == 1


def test_four_thousand_shapes_that_take_turns_are_all_kept():
    raws = [uniform((rows, 3), seed=1) for rows in range(4000)]
    assert all(requests.read_short("Fetch", raw) for raw in raws)
    with mock.patch.object(decode, "request", side_effect=AssertionError):
        assert all(requests.read_short("Fetch", raw) for raw in raws)


@pytest.mark.parametrize("recipe", [Linspace(-1, 3, 2**16), Choice(50, range(1, 500), seed=1)], ids=["line", "choice"])
def test_ever_new_bounds_push_out_no_constants_that_took_long(recipe):
    constants = constants_now(recipe)
    for high in range(1, 5000):
        constants_now(Uniform(1, 0, high, seed=1))
    assert constants_of(recipe) is constants


@pytest.mark.parametrize("offset", [0, 64, 2**20 + 64])
def test_small_items_that_share_steps_lie_in_their_places(server, local, offset):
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


def test_a_stock_stream_gets_its_one_message_with_no_task(local):
    with serving() as (server, _), grpc.insecure_channel(server.address) as channel, no_planning():
        call = channel.unary_stream(f"/{SERVICE}/Uniform", response_deserializer=pb.UniformResponse.FromString)
        (message,) = call(pb.UniformRequest(shape=[5, 7], seed=2**64 - 1).SerializeToString())
    assert message.header == pb.TensorHeader(
        dtype=pb.DTYPE_FLOAT32, shape=[5, 7], seed=2**64 - 1, device="cpu", total_bytes=140
    )
    assert (message.offset, message.data) == (0, local.uniform((5, 7), seed=2**64 - 1).tobytes())


@pytest.mark.parametrize("size", [0, 3, 2**13 + 1, 2**18])
def test_the_sdk_takes_our_own_servers_first_message_without_parsing(client, size):
    with mock.patch.object(frames, "parse", side_effect=AssertionError):
        assert client.uniform(size, seed=2**63).size == client.linspace(0, 1, size).size == size
        assert len(client.batch([Uniform(size), Randperm(9, inverse=True)])) == 2


def test_what_is_refused_stays_refused_beside_a_plan(client):
    client.uniform(9, seed=1)
    with serving(max_request_bytes=len(uniform(seed=1)), max_response_bytes=32) as (_, fetch):
        fetch(uniform(seed=1))
        for request, limit in 2 * [(uniform(seed=2**40), "request"), (uniform([9], seed=1), "response")]:
            with pytest.raises(grpc.RpcError, match=f"--max-{limit}-bytes"):
                fetch(request)
    with serving(max_streams=1) as (server, fetch), server.client() as other:
        fetch(uniform(seed=1))
        with pytest.raises(grpc.RpcError, match="field 99"):
            fetch(uniform(seed=1) + b"\x98\x06\x01")
        with other.stream(Uniform(2**26)), pytest.raises(grpc.RpcError, match="--max-streams"):
            fetch(uniform(seed=1))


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
