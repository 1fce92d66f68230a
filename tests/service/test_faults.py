"""Real processes that die, restart and are crowded."""

import contextlib
import hashlib
import itertools
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import tensorgen
from benchmarks.fleet.nginx import proxied
from benchmarks.fleet.sockets import reserved_port
from tensorgen import Normal, Randperm, Uniform
from tensorgen.v1 import tensor_service_pb2 as pb
from tests.support.processes import ServerProcess, metric, wait_until, wait_until_idle
from tests.support.raw import health, raw_stub

MIB = 2**20


def digest(*chunks):
    total = hashlib.sha256()
    for chunk in chunks:
        total.update(chunk.reshape(-1).view("u1").data)
    return total.hexdigest()


class Replicas(contextlib.AbstractContextManager):
    def __init__(self, count):
        self._ports = contextlib.ExitStack()  # or another socket could take a port while its server restarts
        self.servers = [ServerProcess(port=self._ports.enter_context(reserved_port())) for _ in range(count)]
        self.addresses = [server.address for server in self.servers]

    def busy(self):
        return wait_until(lambda: [server for server in self.servers if metric(server.metrics_address, "streams")])[0]

    def replace(self, server):
        server.kill()
        self.servers[self.servers.index(server)] = ServerProcess(port=server.port)

    def __exit__(self, *_):
        for server in self.servers:
            server.kill()
        self._ports.close()


@pytest.fixture(scope="module")
def replicas():
    with Replicas(2) as replicas:
        yield replicas


def test_calls_are_spread_over_a_list_and_over_the_addresses_of_one_name(replicas):
    def counts():
        return [metric(server.metrics_address, "calls_total") for server in replicas.servers]

    for target in (replicas.addresses, "ipv4:" + ",".join(replicas.addresses)):
        before = counts()
        with tensorgen.Client(target) as client:
            for _ in range(100):
                client.uniform(1)
        assert all(now - then > 20 for now, then in zip(counts(), before, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [Uniform(10**8), Randperm(10**8), Uniform(10**8, profile="torch")],
    ids=["seedless", "sent-narrow", "sequential"],
)
def test_a_stream_survives_sigkill_at_many_points(replicas, local, recipe):
    got, expected = hashlib.sha256(), digest(local.fetch(recipe))
    with tensorgen.Client(replicas.addresses, timeout=300) as client:
        for number, chunk in enumerate(client.stream(recipe)):
            got.update(chunk.data)
            if number in (0, 37, 80, 131):
                replicas.replace(replicas.busy())
    assert got.hexdigest() == expected


@pytest.mark.slow
def test_a_generator_and_a_batch_survive_sigkill(replicas, local):
    def work(client):
        rng = client.generator(1, profile="torch")
        return digest(rng.normal(3), rng.uniform(2 * 10**8), rng.normal(3), rng.randperm(9)), rng.state_dict()

    def batch(client):
        return digest(*client.batch([Normal(10**7 + 1, seed=seed) for seed in range(20)]))

    with tensorgen.Client(replicas.addresses, timeout=300) as client, ThreadPoolExecutor(1) as thread:
        for job in (work, batch):
            result = thread.submit(job, client)
            replicas.replace(replicas.busy())
            assert result.result() == job(local)


@pytest.mark.slow
def test_a_rolling_restart_under_load_fails_no_call(replicas, local):
    recipes = [Uniform(size, seed=size) for size in (10, 10**5, 10**7)]
    expected, stop = [digest(local.fetch(recipe)) for recipe in recipes], threading.Event()

    def load(client):
        rounds = itertools.takewhile(lambda _: not stop.is_set(), range(5000))
        return [[digest(client.fetch(recipe)) for recipe in recipes] == expected for _ in rounds]

    with tensorgen.Client(replicas.addresses, timeout=300) as client, ThreadPoolExecutor(4) as threads:
        loads = [threads.submit(load, client) for _ in range(4)]
        try:
            for server in list(replicas.servers):
                wait_until(lambda server=server: metric(server.metrics_address, "streams"))
                server.process.send_signal(signal.SIGTERM)
                assert server.process.wait(60) == 0
                replicas.replace(server)
        finally:
            stop.set()
        assert all(set(result.result()) == {True} for result in loads)


@pytest.mark.system
def test_streams_resume_through_a_proxy_that_cuts_them(replicas, local):
    """The Compose file's own configuration. A reload makes the old workers drop their streams."""
    recipe, got = Uniform(10**8), hashlib.sha256()
    with (
        proxied(replicas.addresses, "worker_shutdown_timeout 100ms;") as (address, nginx),
        tensorgen.Client(address, timeout=300) as client,
    ):
        for number, chunk in enumerate(client.stream(recipe)):
            got.update(chunk.data)
            if number in (0, 60, 120):
                carrier = replicas.busy()
                nginx.send_signal(signal.SIGHUP)
                wait_until_idle(carrier)
        assert client.randperm(10**9, select=np.arange(10**6)).size == 10**6  # a request of 8 MB gets through
    assert got.hexdigest() == digest(local.fetch(recipe))


def test_64_stalled_readers_take_bounded_memory_and_hold_up_nobody():
    with ServerProcess() as server, tensorgen.Client(server.address) as client:
        before = server.memory()
        with contextlib.ExitStack() as stack:
            stubs = [stack.enter_context(raw_stub(server.address)) for _ in range(64)]
            calls = [stub.Uniform(pb.UniformRequest(shape=[10**11])) for stub in stubs]
            assert all(next(call).data for call in calls)
            wait_until(lambda: not metric(server.metrics_address, "queue_depth"))
            assert (health(server.address), client.uniform(10).size, client.uniform(10**7).size) == (
                "SERVING",
                10,
                10**7,
            )
            assert metric(server.metrics_address, "streams") >= 64
            assert server.memory("VmHWM") - before < 64 * 8 * MIB
        wait_until_idle(server)


@pytest.mark.slow
def test_after_storms_of_cancellations_and_deadlines_everything_comes_back():
    requests = [
        ("Uniform", pb.UniformRequest(shape=[10**10])),
        ("Randperm", pb.RandpermRequest(n=3 * 10**6, profile="PROFILE_TORCH")),
        ("Batch", pb.BatchRequest(items=[{"randperm": {"n": 10**5 + k, "profile": "PROFILE_JAX"}} for k in range(20)])),
    ]

    def storm(seed):
        choose = random.Random(seed)
        with raw_stub(server.address) as stub:
            for _ in range(40):
                name, request = choose.choice(requests)
                call = getattr(stub, name)(request, timeout=choose.choice([choose.uniform(0, 0.05), 60]))
                with contextlib.suppress(grpc.RpcError):
                    list(itertools.islice(call, choose.randrange(3)))
                call.cancel()

    with ServerProcess("--max-streams=12", "--max-queue=4", "--max-memory=100MB") as server:
        before = server.memory()
        with ThreadPoolExecutor(24) as threads:
            list(threads.map(storm, range(24)))
        wait_until_idle(server)
        ended = {code: metric(server.metrics_address, "calls_total", code=code) for code in grpc.StatusCode.__members__}
        assert ended["CANCELLED"]
        assert ended["RESOURCE_EXHAUSTED"]
        assert not ended["INTERNAL"] + ended["UNKNOWN"]
        assert server.memory("VmHWM") - before < 400 * MIB
        assert tensorgen.Client(server.address).randperm(25_000_000, profile="torch", select=0).size == 1
        assert not server.complaints()


@pytest.mark.slow
def test_a_client_that_pings_often_is_not_thrown_off():
    options = [
        ("grpc.keepalive_time_ms", 100),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.keepalive_permit_without_calls", 1),
    ]
    with ServerProcess() as server, raw_stub(server.address, options) as stub:
        call = stub.Uniform(pb.UniformRequest(shape=[2**24]))
        next(call)
        time.sleep(6)  # by default gRPC hangs up at the third ping
        assert len(list(call)) == 31


@pytest.mark.parametrize(("profile", "gibibytes"), [pytest.param("native", 20, marks=pytest.mark.slow), ("torch", 2)])
def test_memory_does_not_grow_with_the_tensor(profile, gibibytes):
    with ServerProcess() as server, tensorgen.Client(server.address) as client:
        assert (
            sum(chunk.nbytes for chunk in client.stream(Uniform(gibibytes * 2**28, profile=profile)))
            == gibibytes * 2**30
        )
        assert server.memory("VmHWM") < 400 * MIB
