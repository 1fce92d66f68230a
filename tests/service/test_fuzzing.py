"""Whatever a caller sends, the answer is a whole tensor or an error that blames the request."""

import functools

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.wire.schema import REQUESTS, SERVICE, UNARY
from tensorgen_server import Server
from tests.support.processes import wait_until_idle

Code = grpc.StatusCode
EDGES = [sign * 2**power + step for power in (7, 15, 31, 32, 53, 62) for step in (-1, 0, 1) for sign in (1, -1)]
INT64 = st.integers(0, 40) | st.integers(-3, 5000) | st.sampled_from([*EDGES, 2**63 - 1, -(2**63)])
SCALARS = {
    Field.TYPE_INT64: INT64,
    Field.TYPE_SFIXED64: INT64,
    Field.TYPE_UINT64: st.integers(0, 2**64 - 1),
    Field.TYPE_FIXED64: st.integers(0, 2**64 - 1),
    Field.TYPE_FIXED32: st.integers(0, 2**32 - 1),
    Field.TYPE_INT32: st.sampled_from([-1, 0, 1, 256, 2048, 2**31 - 1]),
    Field.TYPE_UINT32: st.integers(0, 2),
    Field.TYPE_ENUM: st.integers(-1, 16),
    Field.TYPE_BOOL: st.booleans(),
    Field.TYPE_DOUBLE: st.floats()
    | st.integers(-300, 300).map(float)
    | st.sampled_from([5e-324, 3.4e38, 65504.0, 1.7e308]),
    Field.TYPE_STRING: st.text(max_size=9) | st.sampled_from(["numpy", "auto", "9" * 400]) | st.integers().map(str),
    Field.TYPE_BYTES: st.sampled_from([0, 4, 8, 21, 2496, 2504]).flatmap(
        lambda size: st.binary(min_size=1, max_size=3).map(lambda unit: (unit * size)[:size])
    ),
}
OFTEN = {
    "shape",
    "n",
    "num",
    "seed",
    "dtype",
    "profile",
    "low",
    "high",
    "start",
    "stop",
    "std",
    "alpha",
    "beta",
    "rate",
    "weights",
    "sizes",
    "items",
    "version",
    "position",
}


LISTS = {"shape", "items", "axes", "values", "seeds", "streams", "weights", "sizes", "starts", "seed_words"}
DIGITS = st.integers(0, 9)


@functools.cache
def fields_of(descriptor):
    """Mostly few fields, so that many requests get past the first checks and into the kernels."""
    rows = []
    for field in descriptor.fields:
        least = 4 if field.name in OFTEN else 7 if field.containing_oneof and field.message_type else 9
        value = fields_of(field.message_type) if field.message_type else SCALARS[field.type]
        rows.append((field.name, least, st.lists(value, max_size=3) if field.name in LISTS else value))
    return st.composite(lambda draw: {name: draw(value) for name, least, value in rows if draw(DIGITS) >= least})()


@pytest.fixture(scope="module")
def channel():
    limits = {"max_response_bytes": "3MiB", "max_memory": "8MiB", "max_skip": 10**6}
    with (
        Server(backends="numpy", metrics_listen="127.0.0.1:0", **limits) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        yield channel
        wait_until_idle(server)


def check(channel, method, raw):
    try:
        answers = list(channel.unary_stream(f"/{SERVICE}/{method}")(raw, timeout=120))
    except grpc.RpcError as error:
        code, details = error.code(), error.details()
    else:
        assert len(answers) == 1 or (answers and method not in UNARY)
        if method not in ("Batch", "ListDevices"):
            first, last = (pb.FetchResponse.FromString(answers[at]) for at in (0, -1))
            assert last.offset + len(last.data) == first.header.total_bytes
        return
    assert code in (Code.INVALID_ARGUMENT, Code.UNIMPLEMENTED, Code.RESOURCE_EXHAUSTED), details


@pytest.mark.parametrize("method", REQUESTS)
@given(raw=st.binary(max_size=60))
def test_any_bytes(channel, method, raw):
    check(channel, method, raw)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("method", [name for name in REQUESTS if name != "ListDevices"])
@settings(max_examples=500)
@given(data=st.data())
@pytest.mark.slow
def test_any_field_values(channel, method, data):
    check(channel, method, REQUESTS[method](**data.draw(fields_of(REQUESTS[method].DESCRIPTOR))).SerializeToString())
