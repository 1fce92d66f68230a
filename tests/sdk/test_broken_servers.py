"""A client never returns a wrong array, whatever a server sends."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from google.protobuf.message import DecodeError
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tensorgen
from tensorgen import ProtocolError, Retry, Uniform
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.wire import frames

RECIPE, HALF = Uniform(200_000, seed=1), 400_000
DATA = np.arange(200_000, dtype="f4").tobytes()


def header(**changes):
    fields = {"dtype": pb.DTYPE_FLOAT32, "shape": [200_000], "seed": 1, "device": "cpu", "total_bytes": 2 * HALF}
    return pb.TensorHeader(**fields | changes)


def piece(start, end, head=None, **changes):
    return pb.UniformResponse(
        **{"header": head, "offset": start, "data": DATA[start:end]} | changes
    ).SerializeToString()


def framed(data):
    """A message whose data is not as long as it says."""
    return piece(0, 2 * HALF, header()).removesuffix(DATA) + data


FIRST, SECOND = piece(0, HALF, header()), piece(HALF, 2 * HALF)


@contextlib.contextmanager
def mock_server(script):
    """Serves `script(request, context)` as Uniform."""
    method = grpc.unary_stream_rpc_method_handler(script, pb.UniformRequest.FromString)
    server = grpc.server(
        ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("tensorgen.v1.TensorService", {"Uniform": method})]
    )
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield address
    finally:
        server.stop(0).wait()


async def fetch_async(address):
    async with tensorgen.AsyncClient(address) as client:
        return await client.fetch(RECIPE)


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        pytest.param([], "without a header", id="nothing"),
        pytest.param([FIRST], "after 400000 of 800000", id="short"),
        pytest.param([FIRST, SECOND, piece(0, 4, offset=2 * HALF)], "800004 bytes", id="overlong"),
        pytest.param([FIRST, SECOND, SECOND], "offset 400000 where 800000", id="repeated"),
        pytest.param([piece(HALF, 2 * HALF, header()), piece(0, HALF)], "offset 400000 where 0", id="misordered"),
        pytest.param([FIRST, piece(HALF + 4, 2 * HALF)], "offset 400004", id="gap"),
        pytest.param([piece(0, 6, header())], "inside an element", id="torn"),
        pytest.param([piece(0, 2 * HALF)], "0 headers", id="headless"),
        pytest.param([FIRST, piece(HALF, 2 * HALF, header())], "second header", id="two-headers"),
        pytest.param([FIRST, b"\xff\xff"], "not a response", id="garbage"),
        pytest.param([framed(data=DATA[:-4])], "not a response", id="framed-short"),
        pytest.param([framed(data=DATA + DATA[:4])], "not a response", id="framed-overlong"),
        *[
            pytest.param([piece(0, 2 * HALF, header(**change))], "header has", id=next(iter(change)))
            for change in (
                {"dtype": pb.DTYPE_INT32},
                {"shape": [2, 100_000]},
                {"seed": 2},
                {"total_bytes": HALF},
                {"inverse": True},
                {"profile": pb.PROFILE_TORCH},
                {"profile": pb.PROFILE_NATIVE, "stream": 1},
            )
        ],
    ],
)
def test_a_wrong_stream_raises(messages, complaint):
    with mock_server(lambda *_: iter(messages)) as address, tensorgen.Client(address) as client:
        for read in (
            lambda: client.fetch(RECIPE),
            lambda: list(client.stream(RECIPE)),
            lambda: asyncio.run(fetch_async(address)),
        ):
            with pytest.raises(ProtocolError, match=complaint):
                read()


def test_any_valid_layout_is_accepted():
    data_first = (
        pb.UniformResponse(data=DATA[HALF:]).SerializeToString() + pb.UniformResponse(offset=HALF).SerializeToString()
    )
    with (
        mock_server(lambda *_: iter([FIRST + b"\x78\x01", data_first])) as address,
        tensorgen.Client(address) as client,
    ):
        assert client.fetch(RECIPE).tobytes() == DATA


def test_a_generator_keeps_its_state_unless_the_call_succeeds():
    def fails_last(_, context):
        yield piece(0, 2 * HALF, header(), next_state=pb.GeneratorState(version=1, position=b"new"))
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, "no")

    for script, kind in ((lambda *_: iter([FIRST, SECOND]), ProtocolError), (fails_last, tensorgen.InvalidArgument)):
        with mock_server(script) as address, tensorgen.Client(address) as client:
            rng = client.generator(1)
            with pytest.raises(kind):
                rng.uniform(200_000)
            assert rng.state_dict()["position"] == ""


@pytest.mark.parametrize("code", [grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.INTERNAL, grpc.StatusCode.CANCELLED])
def test_a_broken_stream_resumes_for_as_long_as_it_makes_progress(code):
    offsets = []

    def one_piece(request, context):
        offsets.append(request.offset)
        yield piece(request.offset, request.offset + 40_000, header())
        if request.offset < 2 * HALF:
            context.abort(code, "cut")

    with mock_server(one_piece) as address, tensorgen.Client(address, retry=Retry(rounds=1)) as client:
        assert client.fetch(RECIPE).tobytes() == asyncio.run(fetch_async(address)).tobytes() == DATA
    assert offsets == 2 * list(range(0, 2 * HALF + 1, 40_000))


def test_retries_end():
    attempts = []

    def refuses(_, context):
        attempts.append(context.time_remaining())
        context.abort(grpc.StatusCode.UNAVAILABLE, "never")

    with mock_server(refuses) as address:
        with pytest.raises(tensorgen.Unavailable, match=r"after 3 attempts: never"):
            tensorgen.Client(address, timeout=1000, retry=Retry(3, 0.001)).fetch(RECIPE)
        assert len(attempts) == 3
        with pytest.raises(tensorgen.Unavailable, match="no time left of timeout=30"):
            tensorgen.Client(address, timeout=30, retry=Retry(99, 100, 100)).fetch(RECIPE)


FIELDS = st.sampled_from(
    [
        b"\x0a\x00",
        b"\x0a\x02\x08\x03",
        b"\x12\x02\x08\x01",
        b"\x18\x05",
        b"\x18\x80\x00",
        b"\x22\x02ab",
        b"\x18" + b"\xff" * 9 + b"\x01",
    ]
)


@settings(max_examples=3000)
@given(
    kind=st.sampled_from([pb.BatchResponse, pb.FetchResponse]),
    raw=st.binary(max_size=30) | st.lists(FIELDS | st.binary(max_size=3), max_size=6).map(b"".join),
    likely=st.just(2) | st.integers(0, 30),
)
@example(kind=pb.FetchResponse, raw=b"\x22\x04\x22\x02ab", likely=2)  # data that ends like a field of data
def test_the_frame_parser_agrees_with_protobuf_on_any_bytes(kind, raw, likely):
    try:
        expected = kind.FromString(raw)
    except DecodeError:
        with pytest.raises(ProtocolError):
            frames.parse(kind, raw, likely)
        return
    message, data = frames.parse(kind, raw, likely)
    message.data = bytes(data)
    assert message == expected
