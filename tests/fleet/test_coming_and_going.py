"""While one healthy replica has room, no call fails."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorgen
from benchmarks.fleet import chaos
from benchmarks.fleet.names import named
from benchmarks.fleet.nginx import proxied
from benchmarks.fleet.replicas import fleet
from tensorgen import Retry, Uniform
from tensorgen.remote import links
from tensorgen.v1 import tensor_service_pb2 as pb
from tests.support.clients import Driven, both_clients, in_event_loop, until
from tests.support.fleet import occupied, served
from tests.support.processes import metric, wait_until
from tests.support.raw import health, is_draining, joined, raw_stub

pytestmark = pytest.mark.slow

SMALL = pb.UniformRequest(shape=[4], seed=1)
# gRPC's default would make these tests wait 30 s for its second look-up.
EAGER = ("grpc.dns_min_time_between_resolutions_ms", 100)


def drain(*replicas):
    for replica in replicas:
        replica.send(signal.SIGTERM)
    wait_until(lambda: all(is_draining(replica.address) for replica in replicas))


def call_from_threads(client, threads=4, calls=25):
    with ThreadPoolExecutor(threads) as pool:
        assert set(pool.map(lambda size: client.uniform(size).size, [3, 10**5] * (threads * calls // 2))) == {3, 10**5}


@pytest.mark.parametrize("policy", ["round_robin", "pick_first"])
def test_a_rolling_update_moves_every_client_and_cuts_no_stream(local, policy):
    recipe = Uniform(2**24, seed=1)
    with fleet(4, "--grace=600") as replicas:
        listed = old = replicas[:2]
        with (
            named(lambda: [replica.host for replica in listed], old[0].port) as name,
            tensorgen.Client(name) as client,
            raw_stub(name, [EAGER, ("grpc.lb_policy_name", policy)]) as stub,
        ):
            with occupied(*old):
                stream, expected = stub.Uniform(pb.UniformRequest(shape=[2**24], seed=1)), joined(stub.Uniform(SMALL))
                first = next(stream).data
                call_from_threads(client)
                listed = replicas[2:]
                drain(*old)
                wait_until(lambda: client.uniform(1).size and all(map(served, listed)), 20)
                call_from_threads(client)
                assert joined(stub.Uniform(SMALL)) == expected
                assert first + joined(stream) == local.fetch(recipe).tobytes()
                assert [health(replica.address) for replica in old] == ["NOT_SERVING"] * 2
            assert [replica.wait() for replica in old] == [0, 0]
            assert joined(stub.Uniform(SMALL, wait_for_ready=True, timeout=60)) == expected


def test_a_draining_replica_fails_no_call(target_of, way):
    with fleet(2, "--grace=600") as replicas, tensorgen.Client(target := target_of(replicas)) as client:
        with occupied(replicas[0]):
            drain(replicas[0])
            call_from_threads(client)
            if way != "list":
                with raw_stub(target) as stub:
                    assert all(joined(stub.Uniform(SMALL)) for _ in range(20))
        assert replicas[0].wait() == 0


def test_a_lone_draining_replica_answers_a_call_that_has_nowhere_else_to_go():
    with fleet(1) as (replica,), tensorgen.Client(replica.address) as client, occupied(replica):
        drain(replica)
        assert client.uniform(3).size == 3


def test_replicas_restart_one_after_the_other(target_of):
    with fleet(2) as replicas, tensorgen.Client(target_of(replicas)) as client:
        for replica in replicas * 2:
            replica.kill()
            call_from_threads(client, calls=6)
            replica.start()


@pytest.mark.parametrize("threads", [1, 8])
def test_a_busy_replica_is_passed_over(target_of, threads):
    with fleet(3, started=1) as replicas:
        for replica in replicas[1:]:
            replica.start("--max-streams=1")
        with occupied(*replicas[1:]), tensorgen.Client(target_of(replicas), retry=Retry(rounds=1)) as client:
            call_from_threads(client, threads, calls=20)
        assert sum(served(replica, "RESOURCE_EXHAUSTED") for replica in replicas[1:])


def test_a_fleet_that_is_all_busy_says_so_and_is_not_hammered(target_of):
    with (
        fleet(2, "--max-streams=1") as replicas,
        occupied(*replicas),
        tensorgen.Client(target_of(replicas), retry=Retry(rounds=1)) as client,
    ):
        for _ in range(50):
            with pytest.raises(tensorgen.ResourceExhausted, match="--max-streams=1") as caught:
                client.uniform(1)
            assert caught.value.retry_after == 1
        assert sum(served(replica, "RESOURCE_EXHAUSTED") for replica in replicas) < 50 * 6


def test_a_call_waits_in_a_busy_fleet_for_longer_than_a_proxy_allows_silence(target_of):
    with (
        fleet(2, "--max-streams=1", "--give-way-after=6") as replicas,
        occupied(*replicas),
        tensorgen.Client(target_of(replicas)) as client,
    ):
        call_from_threads(client, calls=2)


def test_a_call_that_is_over_one_replicas_limit_goes_to_another(target_of, local):
    recipe = tensorgen.Randperm(2**21, seed=1, profile="torch")  # 8 MiB
    with fleet(2, started=0) as replicas:
        replicas[0].start("--max-memory=4MiB")
        replicas[1].start("--max-memory=16MiB")
        with tensorgen.Client(target_of(replicas), retry=Retry(rounds=1)) as client:
            wait_until(lambda: client.uniform(1).size and all(map(served, replicas)))
            for _ in range(10):
                assert client.fetch(recipe, select=0) == local.fetch(recipe, select=0)
                with pytest.raises(tensorgen.ResourceExhausted, match="--max-memory") as caught:
                    client.randperm(2**23, profile="torch", select=0)
                assert caught.value.retry_after is None
        assert served(replicas[1], "RESOURCE_EXHAUSTED") == 10  # and no more, however often it was met


@both_clients
@in_event_loop
async def test_the_sdk_finds_a_new_replica_by_itself_and_outlasts_an_outage_of_the_dns(kind, monkeypatch):
    assert 2 * links._RENEWAL_SECONDS <= 60
    monkeypatch.setattr(links, "_RENEWAL_SECONDS", 0.1)
    with fleet(2) as replicas:
        listed = replicas[:1]
        with named(lambda: [replica.host for replica in listed], replicas[0].port) as name:
            async with Driven(kind, name, retry=Retry(rounds=1)) as client:
                await client.uniform(1)
                listed = replicas
                for _ in range(3000):
                    await asyncio.gather(client.uniform(1), asyncio.sleep(0.01))
                    if served(replicas[1]) > 20:
                        break
                assert served(replicas[1]) > 20
                await until(lambda: len(client.client._replicas._all_links) <= 2)
                listed = []
                for _ in range(50):
                    await asyncio.gather(client.uniform(1), asyncio.sleep(0.01))


@pytest.mark.parametrize("renewer", ["sdk", "server"])
def test_a_new_replica_gets_its_share_and_no_stream_is_cut(local, monkeypatch, renewer):
    if renewer == "sdk":
        monkeypatch.setattr(links, "_RENEWAL_SECONDS", 0.3)
    with fleet(2, f"--max-connection-age={0.3 if renewer == 'server' else 0}") as replicas:
        listed = replicas[:1]
        with (
            named(lambda: [replica.host for replica in listed], replicas[0].port) as name,
            tensorgen.Client(name, retry=Retry(rounds=1)) as client,
            raw_stub(name) as stub,
        ):
            stream = stub.Uniform(pb.UniformRequest(shape=[2**25], seed=1))
            first = next(stream).data
            ours = client.stream(Uniform(2**25, seed=1))
            listed = replicas
            wait_until(lambda: client.uniform(1).size and served(replicas[1]))
            call_from_threads(client, calls=250)
            assert served(replicas[1]) > 200
            assert first + joined(stream) == b"".join(ours) == local.uniform(2**25, seed=1).tobytes()


def test_a_frozen_replica_is_passed_over_and_returns(target_of):
    with fleet(2) as replicas, tensorgen.Client(target_of(replicas), timeout=30) as client:
        wait_until(lambda: client.uniform(1).size and all(map(served, replicas)))
        before = served(replicas[0])
        replicas[0].send(signal.SIGSTOP)
        call_from_threads(client)
        replicas[0].send(signal.SIGCONT)
        wait_until(lambda: client.uniform(1).size and served(replicas[0]) > before + 20)


@pytest.mark.parametrize("way", ["list", "name"])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_frozen_replica_costs_one_call_with_a_short_timeout(target_of, is_async):
    async def lost_calls(replicas):
        client = (tensorgen.AsyncClient if is_async else tensorgen.Client)(target_of(replicas), timeout=1.5)

        async def is_lost():
            try:
                await (client.uniform(1) if is_async else asyncio.to_thread(client.uniform, 1))
            except tensorgen.DeadlineExceeded:
                return True
            return False

        while not all(map(served, replicas)):
            await is_lost()
        replicas[0].send(signal.SIGSTOP)
        lost = [await is_lost() for _ in range(20)]
        await (client.close() if is_async else asyncio.to_thread(client.close))
        return sum(lost)

    with fleet(2) as replicas:
        assert asyncio.run(lost_calls(replicas)) == 1


@pytest.mark.system
def test_a_replica_that_works_in_silence_is_not_taken_for_dead():
    """Each call has 10^12 draws to skip, and so is silent for longer than a ping or nginx would wait."""
    with (
        fleet(1, "--max-skip=1e13") as (replica,),
        proxied([replica.address]) as (proxy, _),
        ThreadPoolExecutor(4) as threads,
    ):

        def wait_and_fail(target, select):
            client = tensorgen.Client(target, timeout=10, retry=Retry(rounds=1))
            with client, pytest.raises(tensorgen.DeadlineExceeded):
                client.normal(10**12, profile="numpy", select=select)

        list(threads.map(wait_and_fail, [proxy, replica.address] * 2, [-1, -1, np.s_[-(10**6) :], np.s_[-(10**6) :]]))
        wait_until(lambda: metric(replica.metrics_address, "calls_total") >= 4)
        assert metric(replica.metrics_address, "calls_total") == 4


@pytest.mark.system
def test_chaos():
    outcome = chaos.run(60, seed=1)
    assert set(outcome.events) == {"add", "kill", "drain", "freeze", "remove"}
    assert {way for way, _, _ in outcome.calls} == {"a DNS name", "nginx"}
    assert (outcome.failures, sum(outcome.wrong_bytes)) == ([], 0)
