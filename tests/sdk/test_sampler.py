"""The sampler: shares, epochs and resuming."""

import collections
import copy
import itertools
import json
import pickle
import sys
import threading
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorgen import InvalidArgument, Sampler, Unavailable, Unsupported


def ranks(client, n, world, **options):
    return [Sampler(client, n, seed=5, rank=rank, world_size=world, **options) for rank in range(world)]


def in_turns(shares):
    return [index for turn in zip(*shares, strict=True) for index in turn]


@pytest.mark.parametrize(("n", "world"), [(0, 2), (3, 8), (1000, 1), (1000, 7), (150_001, 2)])
@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_take_turns_along_the_epochs_shuffle(either, n, world, drop_last):
    samplers = ranks(either, n, world, drop_last=drop_last)
    for epoch in (0, 3, 3):
        for sampler in samplers:
            sampler.set_epoch(epoch)
        total = world * (n // world if drop_last else -(-n // world))
        assert len(samplers[0]) * world == total
        assert in_turns(samplers) == np.resize(either.randperm(n, seed=5, stream=epoch), total).tolist()


@given(
    n=st.integers(1, 300),
    legs=st.lists(st.tuples(st.integers(1, 9), st.integers(0, 40), st.integers(0, 9)), max_size=4),
    last_world=st.integers(1, 9),
    profile=st.sampled_from(["native", "torch"]),
)
def test_resuming_on_any_world_size_loses_and_repeats_nothing(local, n, legs, last_world, profile):
    whole = Sampler(local, n, seed=5, profile=profile)
    whole.set_epoch(2)
    state, seen = whole.state_dict(), []
    for world, steps, prefetched in [*legs, (last_world, n, 0)]:
        samplers, shares = ranks(local, n, world, profile=profile), []
        for sampler in samplers:
            sampler.load_state_dict(json.loads(json.dumps(state)))
            sampler.set_epoch(2)
            left = len(sampler)
            shares.append(list(itertools.islice(sampler, steps + prefetched))[:steps])
            assert len(shares[-1]) == min(steps, left)
        states = [sampler.state_dict(consumed=len(shares[0])) for sampler in samplers]
        assert all(other == states[0] for other in states)
        state = states[0]
        seen += in_turns(shares)
    assert seen[:n] == list(whole)
    assert len(seen) - n < 9
    assert seen[n:] == np.resize(seen[:n], len(seen) - n).tolist()


def test_a_restored_position_lasts_one_pass_of_its_own_epoch(client):
    sampler = Sampler(client, 100, seed=5)
    everything = list(sampler)
    collections.deque(itertools.islice(sampler, 30))
    state = sampler.state_dict()
    sampler.load_state_dict(state)
    iter(sampler)  # as DataLoader does, and then drops
    assert (len(sampler), list(sampler), len(sampler), list(sampler)) == (70, everything[30:], 100, everything)
    sampler.load_state_dict(state)
    sampler.set_epoch(1)
    assert sorted(sampler) == list(range(100))


def test_a_huge_dataset_takes_little_memory(client):
    tracemalloc.start()
    sampler = Sampler(client, 10**12, seed=5, rank=3, world_size=1000)
    (last,) = collections.deque(itertools.islice(sampler, 200_000), maxlen=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert (len(sampler), last) == (10**9, client.randperm(10**12, seed=5, select=199_999_003))


def test_mistakes_are_refused(client):
    state = Sampler(client, 100, seed=5).state_dict()
    for action, message in (
        (lambda: Sampler(client, 100, seed=5, rank=2, world_size=2), "rank=2"),
        (lambda: Sampler(client, 100, seed=None), "seed=None"),
        (lambda: Sampler(client, 101, seed=5).load_state_dict(state), r"state\.n"),
        (lambda: Sampler(client, 100, seed=6).load_state_dict(state), r"state\.seed"),
        (lambda: Sampler(client, 100, seed=5).load_state_dict(state | {"position": "101"}), r"state\.position"),
        (lambda: Sampler(client, 100, seed=5).state_dict(consumed=101), "consumed=101"),
    ):
        with pytest.raises(InvalidArgument, match=message):
            action()
    with pytest.raises(Unsupported, match="native, torch"):
        Sampler(client, 100, seed=5, profile="jax")


@pytest.mark.parametrize("is_dropped", [True, False])
def test_len_is_what_a_pass_yields_after_one_was_abandoned(local, is_dropped):
    sampler = Sampler(local, 100, seed=5)
    sampler.load_state_dict(sampler.state_dict() | {"position": "30"})
    abandoned = iter(sampler)
    next(abandoned)
    if is_dropped:
        del abandoned
    everything = local.randperm(100, seed=5).tolist()
    assert (len(sampler), list(sampler), len(sampler), list(sampler)) == (70, everything[30:], 100, everything)


@pytest.mark.filterwarnings("error")
def test_having_consumed_more_than_was_drawn_is_warned_of(local):
    sampler = Sampler(local, 100, seed=5)
    sampler.load_state_dict(sampler.state_dict() | {"position": "24"})
    collections.deque(itertools.islice(sampler, 16))
    assert sampler.state_dict(consumed=16)["position"] == "40"
    with pytest.warns(UserWarning, match="consumed=40, but this rank has drawn only 16 .* from 0 after a restore"):
        sampler.state_dict(consumed=40)


def test_a_pass_holds_its_own_place(local):
    sampler, other = Sampler(local, 9000, seed=5), Sampler(local, 9000, seed=5)
    sampler.set_epoch(2)
    first = iter(sampler)
    head = list(itertools.islice(first, 5000))
    sampler.set_epoch(3)
    second = iter(other)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert len(other) == 9000
    assert head + list(second) == local.randperm(9000, seed=5, stream=2).tolist()


def test_a_pass_that_has_failed_goes_on_and_does_not_end_short(local):
    sampler, seen, failures = Sampler(local, 40_000, seed=5), [], 0
    fetch, outcomes = local.fetch, itertools.cycle([Unavailable("gone"), None])

    def flaky(*arguments, **options):
        if error := next(outcomes):
            raise error
        return fetch(*arguments, **options)

    with mock.patch.object(local, "fetch", flaky):
        indices = iter(sampler)
        while len(seen) < 40_000 and failures < 9:
            try:
                seen.extend(indices)
            except Unavailable:
                failures += 1
    assert failures > 1
    assert seen == local.randperm(40_000, seed=5).tolist()


def python_calls(action):
    """Runs the action, and returns how many Python functions this thread has entered."""
    events = []
    sys.setprofile(lambda _frame, event, _argument: events.append(event))
    try:
        action()
    finally:
        sys.setprofile(None)
    return events.count("call")


def test_no_python_code_runs_for_each_index(local):
    sampler = Sampler(local, 10**6, seed=5)
    next(iter(sampler))
    assert 0 < python_calls(lambda: sum(sampler)) < 10**4


def test_ctrl_c_in_any_function_of_a_pass_loses_no_index(local):
    n = 40_000
    expected = local.randperm(n, seed=5).tolist()

    def interrupt(frame, event, _):
        if event in ("call", "return") and "api/sampler" in frame.f_code.co_filename and next(calls) == fatal_call:
            raise KeyboardInterrupt

    for fatal_call in itertools.count():
        indices, seen, calls = iter(Sampler(local, n, seed=5)), [], itertools.count()
        sys.setprofile(interrupt)
        try:
            seen.extend(indices)
            break
        except KeyboardInterrupt:
            assert indices.state_dict()["position"] == str(len(seen))
            assert seen + list(indices) == expected, fatal_call
        finally:
            sys.setprofile(None)
    assert fatal_call > 50


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_pass_that_is_dropped_or_closed_stops_its_thread_and_keeps_its_position(local, is_closed):
    sampler, before = Sampler(local, 10**6, seed=5), set(threading.enumerate())
    indices = iter(sampler)
    collections.deque(itertools.islice(indices, 30))
    (thread,) = (each for each in set(threading.enumerate()) - before if each.name == "tensorgen-sampler")
    if is_closed:
        indices.close()
        assert list(indices) == []
    else:
        del indices
    assert not thread.is_alive()
    assert sampler.state_dict()["position"] == "30"


def test_a_pass_takes_a_state_until_it_has_ended(local):
    indices = iter(Sampler(local, 100, seed=5))
    next(indices)
    state = indices.state_dict() | {"position": "70"}
    indices.load_state_dict(state)
    assert list(indices) == local.randperm(100, seed=5)[70:].tolist()
    with pytest.raises(Unsupported, match="this iterator has ended"):
        indices.load_state_dict(state)


@pytest.mark.parametrize("drawn", [0, 30, 20_000, 50_001])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_of_a_pass_continues_from_the_same_index(local, drawn, clone):
    indices = iter(Sampler(local, 50_000, seed=5))
    collections.deque(itertools.islice(indices, drawn))
    assert list(clone(indices)) == list(indices) == local.randperm(50_000, seed=5)[drawn:].tolist()


def test_a_sampler_can_be_pickled_in_mid_pass(client):
    sampler = Sampler(client, 100, seed=5)
    indices = iter(sampler)
    collections.deque(itertools.islice(indices, 30))
    assert pickle.loads(pickle.dumps(sampler)).state_dict()["position"] == "30"
    assert len(list(indices)) == 70


@pytest.mark.parametrize("profile", ["native", "torch"])
@pytest.mark.parametrize("drop_last", [False, True])
def test_locate_tells_the_step_and_rank_of_each_sample(client, profile, drop_last):
    samplers, expected = ranks(client, 47, 3, drop_last=drop_last, profile=profile), {}
    for sampler in samplers:
        sampler.set_epoch(2)
    for turn, indices in enumerate(zip(*samplers, strict=True)):
        for rank, index in enumerate(indices):
            expected.setdefault(index, (turn // 4, rank))
    assert [samplers[1].locate(index, batch_size=4) for index in range(47)] == list(map(expected.get, range(47)))
    with pytest.raises(InvalidArgument, match="index=47"):
        samplers[0].locate(47)


@pytest.mark.parametrize(("n", "profile"), [(10**15, "native"), (10**6, "torch")])
def test_locate_finds_a_sample_late_in_a_large_epoch(client, n, profile):
    source = {"seed": 5, "stream": 3} if profile == "native" else {"seed": 8, "profile": "torch"}
    index = client.randperm(n, select=n - 3, **source)
    location = Sampler(client, n, seed=5, world_size=8, profile=profile).locate(index, epoch=3)
    assert (location.step, location.rank) == (n // 8 - 1, 5)
