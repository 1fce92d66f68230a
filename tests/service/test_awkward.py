"""A small server in its own process keeps to the documented budget, whatever its callers do."""

import functools

import grpc
import pytest
from grpc_reflection.v1alpha import reflection_pb2

import tensorgen
from benchmarks import awkward
from tests.support.devices import require
from tests.support.processes import ServerProcess, wait_until_idle
from tests.support.raw import health

slow = functools.partial(pytest.param, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def process():
    """One for all the tests, so that what each leaves behind counts against the next."""
    with ServerProcess(*awkward.FLAGS, env={"MALLOC_ARENA_MAX": "2"}) as process:  # as the bound asks
        yield process


def peak(process, allowance):
    """Without the unused page cache that Linux can map beside 80 MiB of libraries, as docs/operations.md says."""
    return process.memory("VmHWM") - max(process.memory("RssFile") - 80 * 2**20 - allowance, 0)


def check_unharmed(process, allowance=0):
    wait_until_idle(process)  # so no work outlasts its call
    assert peak(process, allowance) <= awkward.LARGE_REQUESTS_BUDGET + allowance
    assert health(process.address) == "SERVING"
    with tensorgen.Client(process.address) as client:
        assert len(client.batch([tensorgen.Uniform(9, 0, high) for high in range(1, 21)])) == 20
    assert not process.logged('"level": "error"')


@pytest.mark.parametrize(
    ("caller", "expected", "possible"),
    [
        (awkward.column, "DEADLINE_EXCEEDED", "OK"),
        (awkward.wide_linspaces, "DEADLINE_EXCEEDED", None),
        (awkward.empty_items, "INVALID_ARGUMENT", None),
        (awkward.plain_crowd, "OK", "RESOURCE_EXHAUSTED"),
        slow(awkward.crowd, "OK", None),
        slow(awkward.new_connections, "OK", None),
        slow(awkward.compressed, "OK", "RESOURCE_EXHAUSTED"),
        slow(awkward.refusals, "RESOURCE_EXHAUSTED", None),
        slow(awkward.indices_by_seeds, "OK", None),
        slow(awkward.strides_by_seeds, "OK", None),
    ],
)
def test_the_peak_is_within_the_budget(process, caller, expected, possible):
    endings = caller(process.address)
    assert set(endings) <= {expected, possible}
    assert endings[expected] or caller is awkward.column  # which a quick machine may finish in time
    check_unharmed(process)


@pytest.mark.slow
def test_requests_of_up_to_a_mib_keep_to_the_smaller_budget():
    with ServerProcess(*awkward.FLAGS) as process:
        for caller in (awkward.queued_crowd, awkward.strides_by_seeds, awkward.wide_linspaces):
            assert set(caller(process.address)) <= {"OK", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"}
        assert peak(process, 0) <= awkward.BUDGET


@pytest.mark.slow
@pytest.mark.parametrize(
    "method",
    [
        "/grpc.health.v1.Health/Check",
        "/tensorgen.v1.TensorService/ListDevices",
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    ],
)
def test_the_methods_that_make_no_tensor_are_bounded_too(process, method):
    raw = reflection_pb2.ServerReflectionRequest(host="x" * 30_000_000).SerializeToString()
    with grpc.insecure_channel(process.address) as channel:
        calls = [channel.unary_unary(method).future(raw, timeout=120) for _ in range(24)]
        assert {call.code().name for call in calls} <= {"INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "UNAVAILABLE"}
    check_unharmed(process)


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "allowance"), [("cpu", 0), ("opencl", awkward.OPENCL_BYTES)])
def test_a_start_with_empty_caches_keeps_to_the_budget(local, tmp_path, backend, allowance):
    device = require(local, backend)
    env = dict.fromkeys(["TENSORGEN_CACHE_DIR", "POCL_CACHE_DIR"], str(tmp_path))
    with ServerProcess(*awkward.FLAGS, backends=backend, env=env) as process:
        assert process.logged("compiling")
        with tensorgen.Client(process.address) as client:
            client.normal(10**6, device=device)
        assert peak(process, allowance) <= awkward.PROCESS_BYTES + allowance
        awkward.plain_crowd(process.address)
        check_unharmed(process, allowance)
