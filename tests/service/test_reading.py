"""Requests in every form that protobuf and gRPC allow, and with fields that this server does not know."""

import gzip
import struct
import zlib

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.v1.tensor_service_pb2_grpc import TensorServiceStub
from tensorgen.wire.schema import REQUESTS, SERVICE
from tests.support.raw import length_delimited

SIZE = 10**9
UNKNOWN = b"\xf8\x07\x01"  # field 127, a varint


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.address) as channel:
        yield channel


def answer(channel, method, raw):
    messages = channel.unary_stream(f"/{SERVICE}/{method}")(raw, timeout=120)
    return b"".join(pb.BatchResponse.FromString(message).data for message in messages)


def refusal(channel, method, raw):
    with pytest.raises(grpc.RpcError) as caught:
        answer(channel, method, raw)
    return f"{caught.value.code().name}: {caught.value.details()}"


def inside(kind, path, raw):
    """A serialised message of this kind that has `raw` at a path of fields."""
    descriptor, tags = kind.DESCRIPTOR, []
    for name in path.split():
        field = descriptor.fields_by_name[name]
        descriptor, tags = field.message_type, [field.number << 3 | 2, *tags]
    for tag in tags:
        raw = length_delimited(tag, raw)
    return raw


@st.composite
def index_lists(draw):
    """Runs of values, each packed or not."""
    raw = b""
    for count, is_packed in draw(st.lists(st.tuples(st.sampled_from([0, 1, 1500, 70_000]), st.booleans()), max_size=3)):
        values = np.random.default_rng(count).integers(-SIZE, SIZE, count if is_packed else min(count, 9000))
        unpacked = b"".join(struct.pack("<Bq", 9, value) for value in values.tolist())
        raw += length_delimited(0x0A, values.tobytes()) if is_packed else unpacked
    return raw


PARTS = (
    index_lists().map(lambda raw: inside(pb.FetchRequest, "uniform selection indices", raw))
    | index_lists().map(lambda raw: inside(pb.FetchRequest, "normal selection indices", raw))
    | st.integers(0, 9).map(lambda seed: pb.FetchRequest(uniform={"seed": seed}).SerializeToString())
)


@settings(max_examples=40)
@given(parts=st.lists(PARTS, max_size=4), last=index_lists())
def test_a_large_request_means_what_protobuf_takes_it_to_mean(channel, local, parts, last):
    raw = b"".join(
        [
            pb.FetchRequest(uniform={"stream": 5}).SerializeToString(),
            *parts,
            inside(pb.FetchRequest, "uniform selection indices", last),
            pb.FetchRequest(uniform={"shape": [SIZE], "seed": 1, "dtype": "DTYPE_FLOAT16"}).SerializeToString(),
        ]
    )
    meant = pb.FetchRequest.FromString(raw).uniform
    indices = np.array(meant.selection.indices.values, np.int64)
    expected = local.uniform(SIZE, seed=1, stream=meant.stream, dtype="float16", select=indices).tobytes()
    assert answer(channel, "Fetch", raw) == expected
    item = pb.BatchItem.DESCRIPTOR.fields_by_name, pb.FetchRequest.DESCRIPTOR.fields_by_name
    assert item[0]["uniform"].number == item[1]["uniform"].number  # so the same bytes are a batch's item
    assert answer(channel, "Batch", inside(pb.BatchRequest, "items", raw)) == expected + bytes(-len(expected) % 64)


@settings(max_examples=25)
@given(runs=st.lists(st.tuples(st.sampled_from([1, 300, 1500, 20_000]), st.booleans()), min_size=1, max_size=4))
def test_weights_and_sizes_may_come_in_runs_packed_or_not(channel, local, runs):
    raw, rng = pb.MixtureRequest(num=999, seed=1).SerializeToString(), np.random.default_rng(0)
    for count, is_packed in runs:
        for number, values in ((2, rng.random(count)), (3, rng.integers(1, 99, count))):
            unpacked = b"".join(bytes([number << 3 | 1]) + value.tobytes() for value in values[:2000])
            raw += length_delimited(number << 3 | 2, values.tobytes()) if is_packed else unpacked
    meant = pb.MixtureRequest.FromString(raw)
    expected = local.mixture(999, meant.sizes[:], meant.weights[:], seed=1).tobytes()
    overridden = pb.FetchRequest(choice={"weights": [1] * 2000}).SerializeToString()
    assert answer(channel, "Mixture", raw) == expected
    assert answer(channel, "Fetch", overridden + inside(pb.FetchRequest, "mixture", raw)) == expected
    assert answer(channel, "Batch", inside(pb.BatchRequest, "items mixture", raw))[: len(expected)] == expected


@pytest.mark.parametrize("count", [3, 70_000])
def test_a_raw_callers_bad_list_is_named_with_its_position(channel, count):
    ones = [1] * count
    for method, fields, problem in (
        ("Choice", {"weights": [*ones, float("nan")]}, f"weights[{count}]=nan"),
        ("Choice", {"weights": [0] * count}, "weights='all 0'"),
        ("Mixture", {"weights": [*ones, 1], "sizes": [*ones, -1]}, f"sizes[{count}]=-1"),
        ("Mixture", {"weights": [*ones, 1], "sizes": [*ones, 0]}, f"sizes[{count}]=0"),
        ("Mixture", {"weights": ones}, "sizes='0 numbers'"),
        ("Mixture", {"weights": ones * 2, "sizes": ones, "starts": [1, 2]}, "weights='a schedule that starts at 1'"),
        ("Mixture", {"weights": ones * 2, "sizes": ones, "starts": [0, 0]}, "weights[0]='a stage at 0'"),
        ("Mixture", {"weights": ones + [0] * count, "sizes": ones, "starts": [0, 7]}, "weights[7]='all 0'"),
        ("Mixture", {"weights": ones * 4, "sizes": ones, "starts": [0, 7]}, f"weights='{2 * count:,} numbers'"),
        ("Mixture", {"weights": [*ones, *ones, 1], "sizes": ones, "starts": [0, 7]}, "weights="),
        ("Choice", {"weights": [*ones, 0], "shape": [count + 1], "replace": False}, "shape="),
        ("Generate", {"shard_shuffle": {"sizes": [*ones, -1]}}, f"sizes[{count}]=-1"),
        ("Generate", {"shard_shuffle": {"sizes": ones, "window": 0}}, "window=0"),
        ("Generate", {}, "request=None"),
    ):
        assert f"INVALID_ARGUMENT: {problem}" in refusal(
            channel, method, REQUESTS[method](**fields).SerializeToString()
        )
    assert "a serialised ChoiceRequest" in refusal(channel, "Choice", length_delimited(0x12, bytes(8 * count + 1)))


@pytest.mark.parametrize("count", [3, 5000])
@pytest.mark.parametrize(
    ("method", "path", "owner"),
    [
        ("Uniform", "", "UniformRequest"),
        ("Uniform", "diag", "Diagonal"),
        ("Uniform", "selection", "Selection"),
        ("Uniform", "selection indices", "IndexList"),
        ("Fetch", "", "FetchRequest"),
        ("Fetch", "uniform generator", "GeneratorState"),
        ("Batch", "", "BatchRequest"),
        ("Batch", "items", "BatchItem"),
        ("Batch", "items normal selection axes slice", "Slice"),
    ],
)
def test_an_unknown_field_is_refused_at_any_depth_and_size(channel, method, path, owner, count):
    uniform = {"shape": [9], "seed": 1, "selection": {"indices": {"values": [0] * count}}}
    fields = {"Uniform": uniform, "Fetch": {"uniform": uniform}, "Batch": {"items": [{"uniform": uniform}]}}[method]
    raw = REQUESTS[method](**fields).SerializeToString()
    assert answer(channel, method, raw)
    problem = refusal(channel, method, raw + inside(REQUESTS[method], path, UNKNOWN))
    assert problem.startswith("UNIMPLEMENTED: ")
    assert f"{owner} has field 127, which this server does not know" in problem


def test_a_large_request_that_is_damaged_or_large_beside_its_indices_is_refused(channel):
    raw = pb.UniformRequest(shape=[9], selection={"indices": {"values": [0] * 5000}}).SerializeToString()
    for damaged in (raw[:-3], raw + b"\x0f", inside(pb.UniformRequest, "selection indices", b"\x0a\x01\x00") + raw):
        assert "expected a serialised UniformRequest" in refusal(channel, "Uniform", damaged)
    assert "beside its lists" in refusal(channel, "Uniform", pb.UniformRequest(device="x" * 10**5).SerializeToString())


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_client_may_compress_its_requests(server, local, compression):
    indices = [7] * 300_000
    with grpc.insecure_channel(server.address, compression=compression) as channel:
        request = pb.FetchRequest(uniform={"shape": [9], "seed": 1, "selection": {"indices": {"values": indices}}})
        assert TensorServiceStub(channel).Fetch(request).data == local.uniform(9, seed=1, select=indices).tobytes()
        with pytest.raises(grpc.RpcError) as caught:
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service="x" * 999))
        assert caught.value.code() is grpc.StatusCode.NOT_FOUND
        with pytest.raises(KeyError):
            ProtoReflectionDescriptorDatabase(channel).FindFileContainingSymbol("x" * 999)


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_a_compressed_request_is_held_to_the_same_limits(channel, compress):
    whole = compress(pb.UniformRequest(shape=[9]).SerializeToString())
    assert len(answer(channel, "Uniform", whole)) == 36
    assert "cut short" in refusal(channel, "Uniform", whole[:-2])
    assert "bytes follow its end" in refusal(channel, "Uniform", whole + b"x")
    assert "--max-request-bytes" in refusal(channel, "Uniform", compress(bytes(2**26), 1))
    assert "at most 4,096" in refusal(channel, "ListDevices", compress(bytes(2**20)))


@pytest.mark.parametrize(
    "kind", [*REQUESTS.values(), health_pb2.HealthCheckRequest, reflection_pb2.ServerReflectionRequest]
)
def test_no_request_has_the_field_whose_tag_begins_a_deflate_stream(kind):
    assert zlib.compress(b"")[0] >> 3 not in kind.DESCRIPTOR.fields_by_number
