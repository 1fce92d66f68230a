"""A Batch that promises to be one message is served as a unary call, and gets the same answer."""

import asyncio
import contextlib
from unittest import mock

import grpc
import pytest

from tensorgen import AsyncClient, Linspace, Uniform
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen_server import Server
from tensorgen_server.service import handlers
from tests.support.processes import metric, wait_until, wait_until_idle
from tests.support.raw import NARROW_WINDOW, raw_stub
from tests.support.strategies import assert_same

PROMISE = [("tensorgen-one-message", "1")]


def batch(size, offset=0, **fields):
    return pb.BatchRequest(items=[{"uniform": {"shape": [size], **fields}, "seeds": [1, 2]}], offset=offset)


@contextlib.contextmanager
def streamed_messages():
    """Those that the server writes apart from its status."""
    with mock.patch.object(handlers, "_send", side_effect=handlers._send) as send:
        yield lambda: sum(not call.args[-1] for call in send.call_args_list)


@pytest.mark.parametrize(
    "message",
    [pb.BatchRequest(), batch(0), batch(3), batch(100, offset=64), batch(100, profile="PROFILE_TORCH"), batch(2**18)],
    ids=["no-items", "empty", "small", "resumed", "torch", "2MiB"],
)
def test_the_answer_is_the_same(server, message):
    with raw_stub(server.address) as stub, streamed_messages() as count:
        promised = list(stub.Batch(message, metadata=PROMISE))
        assert count() == 0
        assert promised == list(stub.Batch(message))
        assert count() == 1


def test_a_longer_result_is_refused_before_any_of_it_is_sent(server):
    with raw_stub(server.address) as stub:
        with pytest.raises(grpc.RpcError, match=r"tensorgen-one-message.*over 2,097,152 bytes") as caught:
            next(stub.Batch(batch(2**18 + 1), metadata=PROMISE))
        assert caught.value.code() is grpc.StatusCode.INVALID_ARGUMENT
        assert len(list(stub.Uniform(pb.UniformRequest(shape=[2**20]), metadata=PROMISE))) == 2


@pytest.mark.parametrize(("size", "streamed"), [(3, 0), (2**16 - 16, 0), (2**16, 1), (2**20, 3)])
def test_the_sdk_promises_it_for_a_small_batch(server, client, local, size, streamed):
    recipes = [Uniform(size, seed=1), Linspace(0, 1, 5)]

    async def ask():
        async with AsyncClient(server.address) as other:
            return await other.batch(recipes)

    with streamed_messages() as count:
        for tensors in (client.batch(recipes), asyncio.run(ask())):
            for got, expected in zip(tensors, local.batch(recipes), strict=True):
                assert_same(got, expected)
        assert count() == 2 * streamed


def test_unread_answers_count_as_memory_and_then_as_slots_and_arrive_whole(local):
    settings = {"max_memory": "9MiB", "max_request_bytes": "1MiB", "max_streams": 1, "metrics_listen": "127.0.0.1:0"}
    with Server(backends="cpu", **settings) as server, raw_stub(server.address, NARROW_WINDOW) as stub:
        unread = []
        for slots in (0, 0, 1):  # gRPC keeps 2 MiB and a copy for each
            unread.append(stub.Batch(batch(2**18), metadata=PROMISE, timeout=60))
            wait_until(lambda: metric(server.metrics_address, "calls_total", code="OK") == len(unread))
            wait_until(lambda slots=slots: metric(server.metrics_address, "streams") == slots)
        with pytest.raises(grpc.RpcError, match="--max-streams"):
            list(stub.Batch(batch(3), metadata=PROMISE))
        for call in unread:
            (message,) = call
            assert message.data == b"".join(local.uniform(2**18, seed=seed).tobytes() for seed in (1, 2))
        wait_until_idle(server)
