"""Calls for parts of a framework's shuffle share one computation. Work is counted, and never timed."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

from tensorgen import Randperm, ResourceExhausted, Retry, Sampler
from tensorgen_server import LocalClient, Server
from tensorgen_server.bits.pcg import Pcg
from tensorgen_server.cursors.held import HeldCursor, Holding
from tensorgen_server.profiles.common import fisher_yates
from tests.support.processes import metric, wait_until, wait_until_idle
from tests.support.strategies import assert_same

N = 2**22
ONE_FITS = {"max_memory": 7 * N, "backends": "cpu", "metrics_listen": "127.0.0.1:0", "grace": 0}


@pytest.fixture
def made(monkeypatch):
    """The size of each shuffle that is begun."""
    sizes, shuffle = [], fisher_yates._shuffle
    monkeypatch.setattr(fisher_yates, "_shuffle", lambda n, *rest: sizes.append(n) or shuffle(n, *rest))
    return sizes


def part(client, seed, select=np.s_[-5:]):
    return client.randperm(N, seed=seed, profile="numpy", select=select)


def test_eight_ranks_cost_one_shuffle_in_time_and_memory(made):
    expected = np.random.default_rng(1).permutation(N)
    with Server(**ONE_FITS) as server, server.client() as client, ThreadPoolExecutor(8) as ranks:
        for rank, got in enumerate(ranks.map(lambda rank: part(client, 1, np.s_[rank::8]), range(8))):
            assert_same(got, expected[rank::8].copy())
        wait_until_idle(server)
        assert_same(part(client, 1), expected[-5:])
    assert made.count(N) == 1


def test_a_kept_shuffle_is_evicted_for_any_call_that_needs_memory(made):
    with Server(**ONE_FITS) as server, server.client() as client:
        for seed in (1, 1, 2, 2, 1):
            assert_same(part(client, seed), np.random.default_rng(seed).permutation(N)[-5:])
            wait_until_idle(server)
    assert made.count(N) == 3


def test_a_shuffle_outlives_the_call_that_began_it_and_is_counted_until_the_last_ends(made):
    recipe, expected = Randperm(N, seed=1, profile="numpy"), np.random.default_rng(1).permutation(N)
    with Server(**ONE_FITS) as server, server.client(retry=Retry(rounds=1)) as client:
        first, second = client.stream(recipe), client.stream(recipe)
        first.close()
        wait_until(lambda: metric(server.metrics_address, "streams") == 1)
        with pytest.raises(ResourceExhausted, match="max-memory"):
            part(client, 2)
        assert_same(np.concatenate(list(second)), expected)
        wait_until_idle(server)
    assert made.count(N) == 1


def test_an_unread_call_gives_its_shuffle_up():
    recipe = Randperm(N, seed=1, profile="numpy")
    with Server(**ONE_FITS, give_way_after=0.1) as server, server.client() as client, client.stream(recipe) as unread:

        def is_served():
            with contextlib.suppress(ResourceExhausted):
                return part(client, 2).size

        wait_until(is_served)
        assert_same(np.concatenate(list(unread)), np.random.default_rng(1).permutation(N))


def test_generators_share_a_shuffle_only_from_the_same_position(client):
    for before in (0, 3, 0):
        ours, theirs = client.generator(1, profile="numpy"), np.random.default_rng(1)
        assert_same(ours.uniform(before), theirs.random(before))
        assert_same(ours.randperm(10**5, select=np.s_[:9]), theirs.permutation(10**5)[:9])
        assert_same(ours.uniform(3), theirs.random(3))


def test_a_generator_does_not_take_the_shuffle_of_a_lone_call_which_draws_too_far(client):
    ours, theirs = client.generator(2, profile="numpy"), np.random.default_rng(2)
    expected = theirs.permutation(10**5)[:9]
    assert_same(client.randperm(10**5, seed=2, profile="numpy", select=np.s_[:9]), expected)
    assert_same(ours.randperm(10**5, select=np.s_[:9]), expected)
    assert_same(ours.uniform(3), theirs.random(3))


def test_an_embedded_client_keeps_one_shuffle_and_only_for_its_other_parts(made):
    with LocalClient() as client:
        part(client, 1, None)
        assert client._engine.cache.nbytes == 0
        for rank in range(3):
            next(iter(Sampler(client, N, seed=1, rank=rank, world_size=64, profile="torch-exact")))
        part(client, 2)
        assert (made.count(N), client._engine.cache.nbytes) == (3, 4 * N)


def test_a_step_that_is_interrupted_does_not_spoil_the_shuffle_for_others():
    failures = [KeyboardInterrupt]

    def build():
        yield
        if failures:
            raise failures.pop()
        return "items", b""

    holding = Holding(build)
    assert holding.step() is None
    with pytest.raises(KeyboardInterrupt):
        holding.step()
    assert [holding.step(), holding.step()] == [None, ("items", b"")]


@pytest.mark.parametrize("n", [100, 10**5])
def test_a_shuffle_that_is_interrupted_at_its_end_is_begun_again_from_the_seed(local, monkeypatch, made, n):
    fill = HeldCursor.fill

    def fill_after_an_interruption(cursor, out):
        monkeypatch.setattr(HeldCursor, "fill", fill)
        with mock.patch.object(Pcg, "state", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
            any(cursor.holding.step() for _ in range(n))
        return fill(cursor, out)

    monkeypatch.setattr(HeldCursor, "fill", fill_after_an_interruption)
    assert_same(local.generator(77, profile="numpy").randperm(n), np.random.default_rng(77).permutation(n))
    assert made.count(n) == 2
