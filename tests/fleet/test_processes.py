"""One server as several processes."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import psutil
import pytest

import tensorgen
from benchmarks.fleet.sockets import reserved_port
from tensorgen import Retry, Uniform
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen_server.cli.parser import parse
from tensorgen_server.cores import usable_cores
from tests.support.devices import install_backends
from tests.support.fleet import ENDLESS, served
from tests.support.http import ask
from tests.support.processes import TENSORGEN, ServerProcess, metric, run, scrape, wait_until, wait_until_idle
from tests.support.raw import health, joined, raw_stub

pytestmark = pytest.mark.slow

FLAKY = """
import os
from tensorgen_server.backends.reference import ReferenceDevice

class Flaky(ReferenceDevice):
    name = "flaky:0"

    def open(self, job):
        if os.path.exists(f"{os.environ['BROKEN']}/{os.getpid()}"):
            raise MemoryError("out of memory")
        return super().open(job)

def devices():
    return [Flaky()]
"""


def children(server):
    return psutil.Process(server.process.pid).children()


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextlib.contextmanager
def stub_on(server, child):
    """A stub whose connection that process has accepted."""

    def peers():
        return {each.raddr for each in child.net_connections() if each.raddr}

    for _ in range(200):
        before = peers()
        with raw_stub(server.address) as stub:
            stub.ListDevices(pb.ListDevicesRequest())
            if peers() - before:
                yield stub
                return
    pytest.fail("the process accepts no connection")


def refusal(call):
    with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED") as caught:
        next(call)
    return caught.value.details()


@pytest.fixture(scope="module")
def two():
    flags = "--processes=2", "--max-streams=4", "--max-memory=100MB", "--threads=5", "--give-way-after=600"
    with ServerProcess(*flags) as server:
        yield server


def test_both_serve_and_the_metrics_are_their_sum(two, local):
    before = served(two)
    for child in children(two):
        with stub_on(two, child) as stub:
            answer = stub.Fetch(pb.FetchRequest(uniform={"shape": [9], "seed": 1}))
            assert answer.data == local.uniform(9, seed=1).tobytes()
    address = two.metrics_address
    wait_until(lambda: metric(address, "calls_total", operation="uniform", code="OK") == 2)
    assert served(two) >= before + 4
    assert metric(address, "call_seconds_bucket", operation="uniform", le="+Inf") == 2
    assert [metric(address, name) for name in ("processes", "memory_limit_bytes", "device_healthy")] == [2, 10**8, 1]
    (resident,) = [line for line in scrape(address).splitlines() if line.startswith("process_resident")]
    assert float(resident.split()[1]) > sum(child.memory_info().rss for child in children(two))
    assert len(two.logged("listening on")) == 1


def test_the_limits_are_those_of_the_whole_server(two):
    shuffle = pb.RandpermRequest(n=20_000_000, profile="PROFILE_TORCH")  # 80 MB
    with stub_on(two, children(two)[0]) as first, stub_on(two, children(two)[1]) as second:
        calls = [first.Randperm(shuffle)]
        next(calls[0])
        assert "--max-memory=100000000" in refusal(second.Randperm(shuffle))
        calls += [first.Uniform(ENDLESS) for _ in range(3)]
        assert all(next(call).data for call in calls)
        assert "--max-streams=4" in refusal(second.Uniform(ENDLESS, metadata=[("tensorgen-max-wait-ms", "0")]))
        assert metric(two.metrics_address, "streams") == 4
        waiting = second.Uniform(ENDLESS)
        wait_until(lambda: metric(two.metrics_address, "waiting_calls") == 1)
        calls[1].cancel()
        assert next(waiting).data
    wait_until_idle(two)


def test_the_threads_are_shared_out(two):
    def helpers(child):
        with stub_on(two, child) as stub:
            before = child.num_threads()
            list(stub.Normal(pb.NormalRequest(shape=[2**22])))
            return child.num_threads() - before

    assert sorted(map(helpers, children(two))) == [1, 2]


@pytest.mark.parametrize("processes", [1, 2])
def test_a_second_server_cannot_take_the_port(two, processes):
    result = run(*TENSORGEN, "serve", f"--listen={two.address}", f"--processes={processes}", "--check", check=False)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "Address already in use" in result.stderr


def test_those_that_die_are_replaced_and_nothing_is_lost(two, local):
    recipe = Uniform(2**25, seed=1)
    with tensorgen.Client(two.address, retry=Retry(rounds=60)) as client:
        stream, before = client.stream(recipe), served(two)
        for child in children(two):
            child.kill()
        wait_until(lambda: len(two.logged("replacing process")) == 2)
        test_a_second_server_cannot_take_the_port(two, 1)
        assert np.array_equal(np.concatenate(list(stream)), local.fetch(recipe))
    wait_until(lambda: metric(two.metrics_address, "processes") == 2 and served(two) == before + 1)
    assert metric(two.metrics_address, "process_restarts_total") == 2
    wait_until_idle(two)


@pytest.mark.slow
def test_one_that_hangs_is_replaced():
    with ServerProcess("--processes=2") as server:
        frozen = children(server)[0]
        frozen.suspend()
        wait_until(lambda: server.logged("did not answer"))
        assert is_gone(frozen)
        wait_until(lambda: metric(server.metrics_address, "processes") == 2)


def test_an_unread_stream_is_evicted_for_a_call_in_another_process():
    flags = "--processes=2", "--max-streams=2", "--max-memory=100MB", "--give-way-after=0.2"
    shuffle = pb.RandpermRequest(n=15_000_000, profile="PROFILE_TORCH")

    def is_served(call):
        with contextlib.suppress(grpc.RpcError):
            return next(call)

    with ServerProcess(*flags) as server, contextlib.ExitStack() as stack:
        first, second = (stack.enter_context(stub_on(server, child)) for child in children(server))
        unread = [first.Randperm(shuffle)]
        next(unread[0])
        wait_until(lambda: is_served(second.Randperm(shuffle)))
        wait_until(lambda: not metric(server.metrics_address, "streams"))
        unread += [first.Uniform(ENDLESS) for _ in range(2)]
        assert all(next(call).data for call in unread[1:])
        wait_until(lambda: is_served(second.Uniform(pb.UniformRequest())))


def test_sigterm_drains_them_all(local):
    with ServerProcess("--processes=2") as server, contextlib.ExitStack() as stack:
        stubs = [stack.enter_context(stub_on(server, child)) for child in children(server)]
        calls = [stub.Uniform(pb.UniformRequest(shape=[2**25], seed=1)) for stub in stubs]
        firsts = [next(call).data for call in calls]
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: len(server.logged("stopping")) == 2)
        assert {health(server.address) for _ in range(8)} == {"NOT_SERVING"}
        for first, call in zip(firsts, calls, strict=True):
            assert first + joined(call) == local.uniform(2**25, seed=1).tobytes()
        assert server.process.wait(60) == 0
    assert not server.complaints()


def test_health_covers_all_and_none_outlives_a_killed_supervisor(tmp_path):
    install_backends(tmp_path, "flaky", FLAKY, "flaky = flaky:devices")
    env = {"PYTHONPATH": str(tmp_path), "BROKEN": str(tmp_path)}
    with ServerProcess("--processes=2", backends="flaky", env=env) as server:
        processes, service = children(server), "tensorgen.device.flaky:0"
        (fault := tmp_path / str(processes[0].pid)).touch()
        with stub_on(server, processes[0]) as stub, pytest.raises(grpc.RpcError, match="out of service"):
            list(stub.Uniform(pb.UniformRequest(device="flaky")))
        wait_until(lambda: {health(server.address, service) for _ in range(20)} == {"NOT_SERVING"})
        assert metric(server.metrics_address, "device_healthy", device="flaky:0") == 0
        fault.unlink()
        wait_until(lambda: {health(server.address, service) for _ in range(20)} == {"SERVING"})
        processes[0].suspend()
        server.process.kill()
        wait_until(lambda: all(map(is_gone, processes)))


def test_a_bad_start_is_one_line():
    result = run(*TENSORGEN, "serve", "--listen=127.0.0.1:0", "--processes=2", "--token-file=absent", check=False)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "--token-file='absent'" in result.stderr
    for text in ("0", "-1", "many", "1.5"):
        with pytest.raises(SystemExit):
            parse(["serve", "--processes", text])


def test_auto_follows_the_cores():
    one_core = "taskset", "--cpu-list", min(os.sched_getaffinity(0)), *TENSORGEN
    with ServerProcess("--processes= Auto", command=one_core) as server:
        assert not children(server)
    if 1 < (cores := usable_cores()) <= 8:
        with ServerProcess(env={"TENSORGEN_PROCESSES": "auto"}) as server:
            assert len(children(server)) == cores


GATED = """
import os, time

def devices():
    folder = os.environ["GATE"]
    open(f"{folder}/{os.getpid()}.pid", "w").close()
    if sum(name.endswith(".pid") for name in os.listdir(folder)) > 1:
        while not os.path.exists(f"{folder}/open"):
            time.sleep(0.01)
        if os.path.exists(f"{folder}/fatal"):
            os._exit(9)
    return []
"""


@pytest.fixture
def gated(tmp_path):
    """The environment of a server whose later processes start only once there is a file `open`."""
    install_backends(tmp_path, "gated", GATED, "gated = gated:devices")
    return {"PYTHONPATH": str(tmp_path), "GATE": str(tmp_path)}


def test_it_is_not_serving_until_all_have_started_and_survives_a_death_meanwhile(tmp_path, gated):
    def started(count):
        files = wait_until(lambda: len(found := list(tmp_path.glob("*.pid"))) == count and found)
        return [int(file.stem) for file in files]

    with reserved_port() as port, reserved_port() as http, reserved_port() as metrics, ThreadPoolExecutor() as threads:
        flags = "--processes=2", f"--http-listen=127.0.0.1:{http}", f"--metrics-listen=127.0.0.1:{metrics}"
        starting = threads.submit(ServerProcess, *flags, port=port, backends="gated", env=gated)

        def readiness():
            return health(f"127.0.0.1:{port}"), *(
                ask(f"127.0.0.1:{each}", "/readyz").status for each in (http, metrics)
            )

        try:
            pids = started(2)
            assert readiness() == ("NOT_SERVING", 503, 503)
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
            started(4)
        finally:
            (tmp_path / "open").touch()
        with starting.result() as server:
            assert {readiness() for _ in range(10)} == {("SERVING", 200, 200)}
            assert metric(server.metrics_address, "process_restarts_total") == 2


def test_a_process_that_never_starts_ends_the_server(tmp_path, gated):
    for name in ("open", "fatal"):
        (tmp_path / name).touch()
    result = run(
        *TENSORGEN, "serve", "--listen=127.0.0.1:0", "--processes=2", "--backends=gated", env=gated, check=False
    )
    assert (result.returncode, result.stderr.count("replacing process")) == (1, 2)
    assert "a process did not start in 3 tries: exit status 9" in result.stderr
