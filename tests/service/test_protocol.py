"""The contract, as the generated stubs show it to a caller without the SDK."""

import hashlib

import grpc
import numpy as np
import pytest
from google.rpc import error_details_pb2, status_pb2
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

import tensorgen
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.requests import Request
from tensorgen.wire import encode
from tests.support.raw import health, joined, raw_stub


@pytest.fixture(scope="module")
def stub(server):
    with raw_stub(server.address) as stub:
        yield stub


def call(stub, request):
    answer = getattr(stub, type(request).__name__.removesuffix("Request"))(request)
    return [answer] if isinstance(request, pb.FetchRequest) else list(answer)


def test_a_part_ends_where_it_was_asked_to_and_avoids_the_replica_that_it_names(server, local):
    request, start = pb.UniformRequest(shape=[2**22], seed=1, offset=8), 8
    with raw_stub(server.address) as stub:
        call = stub.Uniform(request, metadata=[("tensorgen-until", str(2**21 + 12))])
        first, *rest = call
        assert (first.header.total_bytes, first.offset, first.data) == (2**24, start, b"")
        assert joined(rest) == local.uniform(2**22, seed=1).tobytes()[start : start + 2**22]
        name = dict(call.initial_metadata())["tensorgen-replica"]
        with pytest.raises(grpc.RpcError, match="another part") as caught:
            next(stub.Uniform(request, metadata=[("tensorgen-until", "9"), ("tensorgen-avoid", f"other {name}")]))
        assert dict(caught.value.trailing_metadata())["tensorgen-replica"] == name
        for text in ("-1", "1e9", "9" * 5000):
            with pytest.raises(grpc.RpcError, match=r"tensorgen-until=.*an offset in bytes"):
                next(stub.Uniform(request, metadata=[("tensorgen-until", text)]))


def test_unset_fields_take_the_sdks_defaults_and_a_small_tensor_is_one_message(stub, local):
    for request, expected in (
        (pb.LinspaceRequest(stop=1, num=5), np.linspace(0, 1, 5, dtype="f4")),
        (pb.UniformRequest(shape=[2, 3], seed=0), local.uniform((2, 3), seed=0)),
        (pb.UniformRequest(seed=1, diag={"num": 1}), np.array(1, "f4")),
        (pb.UniformRequest(shape=[0], seed=1), np.empty(0, "f4")),
        (pb.RandpermRequest(n=5, seed=1), local.randperm(5, seed=1)),
        (pb.NormalRequest(shape=[5], seed=1), local.normal(5, seed=1)),
        (pb.FetchRequest(linspace={"stop": 1, "num": 5, "offset": 0}), np.linspace(0, 1, 5, dtype="f4")),
    ):
        (only,) = call(stub, request)
        assert (tuple(only.header.shape), only.header.total_bytes, only.header.device) == (
            expected.shape,
            expected.nbytes,
            "cpu",
        )
        assert only.data == expected.tobytes()


def test_chunks_carry_offsets_and_a_drawn_seed_lets_a_stream_resume(stub, local):
    first, *rest = call(stub, pb.UniformRequest(shape=[1_500_000]))
    assert [(message.offset, message.HasField("header")) for message in rest] == [(2**21, False), (2**22, False)]
    whole = joined([first, *rest])
    assert whole == local.uniform(1_500_000, seed=first.header.seed).tobytes()
    for offset in (4, 5_999_996, 6_000_000):
        resumed = call(stub, pb.UniformRequest(shape=[1_500_000], seed=first.header.seed, offset=offset))
        assert (resumed[0].header, resumed[0].offset, joined(resumed)) == (first.header, offset, whole[offset:])


@pytest.mark.parametrize(
    "recipe", [tensorgen.ShardShuffle([999] * 2000, seed=1), tensorgen.Normal(10**6, seed=1)], ids=["new", "old"]
)
def test_generate_streams_any_operation_and_resumes_as_the_sdk_asks(stub, local, recipe):
    whole, message = local.fetch(recipe).tobytes(), encode.fetch_request(Request.of(recipe))
    for offset in (0, 2**21 + 8):
        request = pb.FetchRequest.FromString(encode.resumed("Generate", recipe.operation, message, offset))
        assert joined(stub.Generate(request)) == whole[offset:]


def test_a_batch_whose_tensors_each_have_a_random_table_resumes_inside_one(stub, local):
    item = {"shard_shuffle": {"sizes": [5, 19]}, "seeds": [1, 2, 3]}
    whole = b"".join(local.shard_shuffle([5, 19], seed=seed).tobytes() for seed in (1, 2, 3))
    for offset in (0, 64, 192, 256, 576):
        assert joined(stub.Batch(pb.BatchRequest(items=[item], offset=offset))) == whole[offset:]


def test_only_the_last_message_has_the_next_state(stub):
    messages = call(stub, pb.UniformRequest(shape=[1_500_000], profile="PROFILE_TORCH", generator={}))
    assert [message.HasField("next_state") for message in messages] == [False, False, True]


@pytest.mark.parametrize("size", [5, 300_000])
def test_a_batch_is_padded_tensors_and_resumes(stub, local, size):
    items = [
        {"uniform": {"shape": [size], "seed": 0}, "seeds": [1, 2], "streams": [3, 4]},
        {"linspace": {"stop": 2, "num": 3}},
    ]
    tensors = local.uniform(size, seed=1, stream=3), local.uniform(size, seed=2, stream=4), np.arange(3, dtype="f4")
    expected = b"".join(tensor.tobytes() + bytes(-tensor.nbytes % 64) for tensor in tensors)
    for offset in (0, 64, len(expected) - 64):
        messages = call(stub, pb.BatchRequest(items=items, offset=offset))
        assert [(list(header.shape), header.HasField("seed"), header.seed) for header in messages[0].headers] == [
            ([size], True, 1),
            ([3], False, 0),
        ]
        assert joined(messages) == expected[offset:]


def selection(*axes, **more):
    return {"shape": [4], "selection": {"axes": axes, **more}}


@pytest.mark.parametrize(
    ("message", "field"),
    [
        *[
            (pb.UniformRequest(**fields), field)
            for fields, field in (
                ({"dtype": 99}, "dtype"),
                ({"profile": -1}, "profile"),
                ({"shape": [-1]}, "shape"),
                ({"shape": [2**32, 2**32]}, "shape"),
                ({"shape": [1] * 33}, "shape"),
                ({"low": float("nan")}, "low"),
                ({"low_integer": "1e3"}, "low_integer"),
                ({"high_integer": str(2**63 + 1), "dtype": "DTYPE_INT64"}, "high"),
                ({"diag": {"num": -1}}, "diag.num"),
                ({"diag": {"step": -1}}, "diag.step"),
                ({"gpu": {"threads_per_sm": 2048}}, "gpu.sm_count"),
                ({"device": "tpu"}, "device"),
                ({"offset": 4}, "seed"),
                ({"offset": 2, "seed": 1}, "offset"),
                ({"offset": 8, "seed": 1}, "offset"),
                ({"offset": -4, "seed": 1}, "offset"),
                ({"generator": {"version": 2}}, "generator.version"),
                ({"generator": {"version": 1, "position": b"x"}, "seed": 1}, "generator.position"),
                ({"generator": {"version": 1, "position": bytes(8)}}, "seed"),
                (selection({"index": 4}), "select"),
                (selection({"slice": {"step": 0}}), "select"),
                (selection({}, {}), "select"),
                (selection({"new_axis": False}), "select.new_axis"),
                (selection({}, indices={}), "select"),
                (selection(indices={"values": [0, -5]}), "select"),
            )
        ],
        (pb.LinspaceRequest(num=-1), "num"),
        (pb.RandpermRequest(n=129, dtype="DTYPE_INT8"), "n"),
        (pb.NormalRequest(std=-1), "std"),
        (pb.FetchRequest(), "request"),
        (pb.BatchRequest(items=[{"normal": {}, "seeds": [1, 2]}, {}]), "batch[2].request"),
        (pb.BatchRequest(items=[{"linspace": {}, "seeds": [1], "streams": [1]}]), "batch[0].seeds"),
        (pb.BatchRequest(items=[{"normal": {"seed": 1}, "seeds": [1], "streams": [1, 2]}]), "batch[0].streams"),
        (pb.BatchRequest(items=[{"normal": {"seed": 1, "generator": {}}}]), "batch[0].generator"),
        (pb.BatchRequest(items=[{"uniform": {"profile": "PROFILE_PADDLE_OP"}, "seeds": [1, 0]}]), "batch[1].seed"),
        (pb.BatchRequest(items=[{"normal": {}}], offset=64), "batch[0].seed"),
        (pb.BatchRequest(items=[{"normal": {}, "seeds": range(4097)}]), "items"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_field_is_named_in_words_and_in_details(stub, message, field):
    with pytest.raises(grpc.RpcError) as caught:
        call(stub, message)
    assert caught.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert f"{field.rpartition('].')[2]}=" in caught.value.details()
    assert ": expected " in caught.value.details()
    status = status_pb2.Status.FromString(dict(caught.value.trailing_metadata())["grpc-status-details-bin"])
    info, bad = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    assert all(any(detail.Unpack(kind) for detail in status.details) for kind in (info, bad))
    assert (status.code, info.reason, bad.field_violations[0].field) == (3, "INVALID_ARGUMENT", field)


def test_fetch_refuses_what_one_message_cannot_hold(stub):
    assert len(stub.Fetch(pb.FetchRequest(uniform={"shape": [2**19]})).data) == 2**21
    with pytest.raises(grpc.RpcError, match="use a streaming call"):
        stub.Fetch(pb.FetchRequest(uniform={"shape": [2**19 + 1]}))


def test_health_and_reflection(server):
    assert health(server.address) == health(server.address, "tensorgen.v1.TensorService") == "SERVING"
    with grpc.insecure_channel(server.address) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        assert "tensorgen.v1.TensorService" in database.get_services()
        assert database.FindFileContainingSymbol("tensorgen.v1.UniformRequest").name == pb.DESCRIPTOR.name


@pytest.mark.parametrize(
    "message",
    [
        pb.FetchRequest(uniform={"shape": [0]}),
        pb.FetchRequest(normal={"shape": [5], "generator": {}}),
        pb.UniformRequest(shape=[1_500_000], seed=1, offset=8, profile="PROFILE_TORCH", generator={}),
        pb.BatchRequest(items=[{"uniform": {"shape": [400_000]}, "seeds": [1, 2]}, {"linspace": {"num": 3}}]),
    ],
)
def test_a_response_has_exactly_the_bytes_that_protobuf_writes(server, message):
    method = type(message).__name__.removesuffix("Request")
    with grpc.insecure_channel(server.address) as channel:
        responses = list(channel.unary_stream(f"/tensorgen.v1.TensorService/{method}")(message.SerializeToString()))
    assert responses
    assert responses == [getattr(pb, f"{method}Response").FromString(raw).SerializeToString() for raw in responses]


def test_a_stream_by_name_and_the_header_that_confirms_it(server, local):
    number = int.from_bytes(hashlib.sha256(b"tensorgen/1/stream/mask").digest()[:8], "little")
    with raw_stub(server.address) as stub:
        answer = stub.Fetch(pb.FetchRequest(bernoulli={"shape": [99], "seed": 1, "stream_name": "mask"}))
        assert answer.data == local.bernoulli(99, seed=1, stream=number).tobytes()
        assert (answer.header.profile, answer.header.stream) == (pb.PROFILE_NATIVE, number)
        items = [{"uniform": {}, "seeds": [1, 2], "streams": [7, 8]}, {"linspace": {"profile": "PROFILE_TORCH"}}]
        first, second = next(stub.Batch(pb.BatchRequest(items=items))).headers
        assert (first.seed, first.stream, second.profile, second.HasField("stream")) == (1, 7, pb.PROFILE_TORCH, False)
        both = stub.Fetch.future(pb.FetchRequest(uniform={"stream": 1, "stream_name": ""}))
        assert dict(both.trailing_metadata())["tensorgen-field"] == "stream_name"
