"""The sampler: shares, epochs and resuming."""

import collections
import itertools
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorgen import InvalidArgument, Sampler, Unsupported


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
