"""Replicas at the far end of real links."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorgen
from benchmarks.fleet.networks import limited
from benchmarks.processes import tensorgen_server
from tensorgen import Retry, Uniform
from tensorgen.v1 import tensor_service_pb2 as pb
from tests.support.processes import run
from tests.support.raw import joined, raw_stub

pytestmark = [pytest.mark.system, pytest.mark.skipif(os.geteuid() != 0, reason="needs root")]

DIRECT = [("grpc.enable_http_proxy", 0)]


def test_a_link_that_goes_silent_is_left(server, local):
    recipe = Uniform(2**24, seed=1)
    with (
        limited(0, 1000) as host,
        tensorgen_server(host=host) as (far, _),
        tensorgen.Client([far, server.address], timeout=30) as client,
    ):
        streams = [client.stream(recipe) for _ in range(2)]
        run(*host.prefix, "ip", "address", "flush", "scope", "global")  # so packets vanish, with no error
        for stream in streams:
            assert np.array_equal(np.concatenate(list(stream)), local.fetch(recipe))
        assert all(client.uniform(3).size for _ in range(20))


def test_a_link_that_takes_longer_over_one_message_than_a_ping_may_is_not_taken_for_dead(local):
    with (
        limited(0, 3) as host,
        tensorgen_server(host=host) as (far, _),
        tensorgen.Client(far, retry=Retry(rounds=1)) as client,
    ):
        assert np.array_equal(client.uniform(600_000, seed=1), local.uniform(600_000, seed=1))


@pytest.mark.parametrize("megabits", [32, 100])
def test_plain_clients_on_a_slow_link_lose_no_bytes_to_a_drain(local, megabits):
    with (
        limited(0, megabits) as host,
        tensorgen_server("--grace=600", host=host) as (far, process),
        contextlib.ExitStack() as stack,
        ThreadPoolExecutor(4) as pool,
    ):
        stubs = [stack.enter_context(raw_stub(far, DIRECT)) for _ in range(4)]
        streams = [stub.Uniform(pb.UniformRequest(shape=[2**21], seed=1)) for stub in stubs]
        (first,) = {next(stream).data for stream in streams}
        process.terminate()
        assert {first + rest for rest in pool.map(joined, streams)} == {local.uniform(2**21, seed=1).tobytes()}
        assert process.wait() == 0
