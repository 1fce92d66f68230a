"""A kept step answers just as a server that has never seen the request does."""

import contextlib
from unittest import mock

import grpc
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.wire.schema import SERVICE
from tensorgen.wire.writers import length_delimited, varint
from tensorgen_server import Server
from tensorgen_server.service import handlers

pytestmark = pytest.mark.usefixtures("empty_plan_cache")

SEED, STREAM = b"\xa0\x01", b"\xa8\x01"
UNTIL_KEPT = 4

# The tags of a seed and a stream are also how 160 and 168 are written.
NUMBERS = st.sampled_from([0, 1, 5, 127, 160, 168, 160 * 2**7 + 5, 2**63, 2**64 - 1]) | st.integers(0, 2**64 - 1)
PIECES = st.sampled_from(["seed", "stream", "long-seed", "shape", "shape-seed", "shape-stream"])


def no_reading():
    return mock.patch.object(handlers, "read_short", side_effect=AssertionError)


@contextlib.contextmanager
def fetching(address):
    with grpc.insecure_channel(address) as channel:
        call = channel.unary_unary(f"/{SERVICE}/Fetch", response_deserializer=pb.FetchResponse.FromString)
        yield lambda body: call(length_delimited(0x12, body))


@pytest.fixture(scope="module")
def fetch(server):
    with fetching(server.address) as fetch:
        yield fetch


def written(pieces, seed, stream):
    """A UniformRequest with its fields in any order, some of them twice, and with lengths that look like seeds."""
    digits = varint(seed % 2**56)
    fields = {
        "seed": SEED + varint(seed),
        "stream": STREAM + varint(stream),
        "long-seed": SEED + digits[:-1] + bytes([digits[-1] | 0x80, 0]),
        "shape": pb.UniformRequest(shape=[2]).SerializeToString(),
        "shape-seed": pb.UniformRequest(shape=[160, seed % 3]).SerializeToString(),
        "shape-stream": pb.UniformRequest(shape=[168, stream % 3]).SerializeToString(),
    }
    return b"".join(fields[piece] for piece in pieces)


@given(pieces=st.lists(PIECES, max_size=4, unique=True), pairs=st.lists(st.tuples(NUMBERS, NUMBERS), max_size=5))
@example(pieces=["seed", "shape-seed"], pairs=[(1, 0), (2, 0), (4, 0)])
@example(pieces=["stream", "seed"], pairs=[(1, 0), (1, 3), (2, 4)])
@example(pieces=["seed", "stream"], pairs=[(1, 160), (1, 161), (2**64 - 1, 2**63), (2**63, 2**64 - 1)])
@example(pieces=["long-seed"], pairs=[(1, 0), (300, 0), (2, 0)])
def test_any_layout_and_any_seeds(fetch, local, pieces, pairs):
    for pair in pairs:
        body = written(pieces, *pair)
        request = pb.UniformRequest.FromString(body)
        for _ in range(UNTIL_KEPT + 1):
            answer = fetch(body)
            seed = request.seed if request.HasField("seed") else answer.header.seed
            expected = local.uniform(tuple(request.shape), seed=seed, stream=request.stream)
            assert (answer.header.seed, answer.header.shape, answer.data) == (seed, request.shape, expected.tobytes())


def test_what_only_looks_like_the_seed_is_not_taken_for_it(fetch):
    for _ in range(UNTIL_KEPT):
        fetch(SEED + b"\x01" + pb.UniformRequest(shape=[160, 1]).SerializeToString())
    answer = fetch(SEED + b"\x01" + pb.UniformRequest(shape=[160, 2]).SerializeToString())
    assert (answer.header.seed, answer.header.shape, len(answer.data)) == (1, [160, 2], 1280)


def test_a_call_that_keeps_coming_is_not_read(client, fetch, local):
    for seed in range(1, UNTIL_KEPT + 1):
        client.normal(33, seed=seed, stream=seed)
        fetch(pb.UniformRequest(shape=[33], seed=seed, dtype="DTYPE_FLOAT64").SerializeToString())
    with no_reading():
        assert client.normal(33, seed=99, stream=7).tobytes() == local.normal(33, seed=99, stream=7).tobytes()
        answer = fetch(pb.UniformRequest(shape=[33], seed=99, dtype="DTYPE_FLOAT64").SerializeToString())
    assert answer.data == local.uniform(33, seed=99, dtype="float64").tobytes()


def test_a_call_that_comes_seldom_is_read_each_time(client):
    with mock.patch.object(handlers, "read_short", side_effect=handlers.read_short) as reading:
        for seed in range(4):
            client.normal((3, 1, 1, 1, 43), seed=seed)
    assert reading.call_count == 4


def test_a_step_is_not_kept_where_the_device_could_change():
    body = pb.UniformRequest(shape=[3], seed=1, device="auto").SerializeToString()
    with Server(backends="cpu") as server, fetching(server.address) as fetch:
        assert {fetch(body).header.device for _ in range(UNTIL_KEPT)} == {"cpu"}
        with no_reading(), pytest.raises(grpc.RpcError, match="an internal error"):
            fetch(body)


@pytest.mark.parametrize(("num", "is_kept"), [(50, True), (160, False)], ids=["plain", "like a seed"])
def test_a_linspace_is_kept_whole_unless_it_seems_to_have_a_seed(client, num, is_kept):
    for dtype in UNTIL_KEPT * ["int32", "int64"]:
        assert client.linspace(0, 2 * num - 2, num, dtype=dtype).tolist() == list(range(0, 2 * num, 2))
    with mock.patch.object(handlers, "read_short", side_effect=handlers.read_short) as reading:
        assert client.linspace(0, 2 * num - 2, num, dtype="int32").tolist() == list(range(0, 2 * num, 2))
    assert reading.called != is_kept
