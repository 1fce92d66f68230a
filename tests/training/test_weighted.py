"""The two weighted samplers without a trainer: their epochs, their weights and their ranks."""

import itertools
import multiprocessing
import pickle

import numpy as np
import pytest

import tensorgen
from tensorgen import InvalidArgument, Unsupported
from tests.training import samplers
from tests.training.ranks import on_ranks, place

pytestmark = pytest.mark.frameworks

KINDS = ["MixtureSampler", "WeightedSampler"]


def epoch_of(kind, epoch, n=40):
    return samplers.order(kind, n, epoch).tolist()


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
@pytest.mark.parametrize("kind", KINDS)
def test_each_pass_of_a_plain_loader_takes_the_next_epoch(kind, options):
    from torch.utils.data import DataLoader

    loader = DataLoader(range(99), 4, sampler=samplers.make(kind, 42), drop_last=True, **options)
    seen = [(epoch, batch.tolist()) for epoch in range(4) for batch in loader]
    assert seen == samplers.unbroken(kind, 42, 4, drop_last=True)


def test_ten_passes_of_a_mixture_repeat_nothing_of_a_large_source():
    from tensorgen.torch import MixtureSampler

    sampler = MixtureSampler([9000, 500, 70], [0.7, 0.2, 0.1], 1000, seed=7)
    large = [index for _ in range(10) for index in sampler if index < 9000]
    assert len(large) == len(set(large)) == 7000


@pytest.mark.parametrize("kind", KINDS)
def test_set_epoch_has_the_last_word_and_only_a_complete_pass_moves_on(kind):
    sampler = samplers.make(kind, 40)
    for named, expected in (5, 5), (None, 6), (6, 6), (2, 2), (None, 3):
        if named is not None:
            sampler.set_epoch(named)
        assert (list(sampler), sampler.epoch) == (epoch_of(kind, expected), expected)
    iter(sampler)
    assert list(itertools.islice(sampler, 39)) == epoch_of(kind, 4)[:39]
    assert list(itertools.islice(sampler, 40)) == epoch_of(kind, 4)
    assert list(pickle.loads(pickle.dumps(sampler))) == list(sampler) == epoch_of(kind, 5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_restored_sampler_goes_on_as_the_saved_one_does(kind):
    saved, restored = samplers.make(kind, 40), samplers.make(kind, 40)
    list(saved)
    restored.load_state_dict(saved.state_dict(consumed=30))
    assert [list(restored), list(restored)] == [epoch_of(kind, 0)[30:], epoch_of(kind, 1)]
    restored.load_state_dict(saved.state_dict())
    assert list(restored) == epoch_of(kind, 1)
    restored.load_state_dict(saved.state_dict())
    restored.set_epoch(0)
    assert [list(restored), list(restored)] == [[], epoch_of(kind, 1)]


@pytest.mark.parametrize("name", ["weights", "sizes"])
def test_a_mixture_refuses_new_weights_or_sizes(name):
    sampler = samplers.make("MixtureSampler", 40)
    list(sampler)
    with pytest.raises(Unsupported, match=f"{name} cannot be changed"):
        setattr(sampler, name, [5, 5])
    with pytest.raises(TypeError):
        getattr(sampler, name)[0] = 5
    assert list(sampler) == epoch_of("MixtureSampler", 1)


@pytest.mark.parametrize("drawn", [0, 10, 4096, 9000, 16_384, 20_000])
def test_new_weights_apply_from_the_next_index_and_the_state_is_theirs(drawn):
    import torch

    from tensorgen.torch import WeightedSampler

    old, new, n = [1, 1, 0], [0, 1, 1, 5], 100_000
    sampler = WeightedSampler(old, n)
    indices = iter(sampler)
    head = list(itertools.islice(indices, drawn))
    with pytest.raises(InvalidArgument, match=r"weights\[1\]=-1"):
        sampler.weights = [1, -1]
    sampler.weights = torch.tensor(new)
    state, restored = sampler.state_dict(), WeightedSampler(new, n)
    restored.load_state_dict(state)
    assert head == samplers.LOCAL.choice(drawn, old, seed=0).tolist()
    assert list(indices) == list(restored) == samplers.LOCAL.choice(n, new, seed=0)[drawn:].tolist()
    with pytest.raises(InvalidArgument, match=r"state\.weights"):
        WeightedSampler(old, n).load_state_dict(state)


@pytest.mark.parametrize("ranks", [(None, 2), (1, None)])
def test_half_of_the_ranks_is_not_enough_without_a_group(ranks):
    with pytest.raises(InvalidArgument, match="both num_replicas and rank"):
        len(samplers.make("WeightedSampler", 40, *ranks))


def in_a_group(_):
    rank, world = place()
    sampler = samplers.make("MixtureSampler", 41, None, None)
    assert (sampler.rank, sampler.num_replicas, sampler.num_samples, sampler.total_size) == (rank, world, 21, 42)
    with multiprocessing.get_context("spawn").Pool(1) as pool:  # whose worker has no group
        assert pool.apply(list, [sampler]) == np.resize(epoch_of("MixtureSampler", 0, 41), 42)[rank::world].tolist()


def test_the_ranks_of_a_group_reach_a_spawned_worker(tmp_path):
    on_ranks(2, in_a_group, tmp_path)


def test_more_weights_than_the_server_takes_fail_when_they_are_given(client):
    from tensorgen.torch import WeightedSampler

    with pytest.raises(tensorgen.ResourceExhausted, match=r"4,200,000 weights.*--max-request-bytes.*Leave out client="):
        WeightedSampler(np.ones(4_200_000), 9, client=client)
    sampler = WeightedSampler(np.ones(200_000), 9, client=client)
    with pytest.raises(tensorgen.ResourceExhausted, match="5,000,000 weights"):
        sampler.weights = np.ones(5_000_000)
    assert list(sampler) == list(WeightedSampler(np.ones(200_000), 9))
    assert len(WeightedSampler(np.ones(4_200_000), 9, client=tensorgen.Client("unix:absent.socket"))) == 9


def test_without_replacement_each_epoch_is_one_draw_on_any_number_of_ranks():
    from tensorgen.torch import WeightedSampler

    weights = np.arange(9000) % 4
    expected = samplers.LOCAL.choice(6000, weights, replace=False, seed=7, stream=1).tolist()
    saved, resumed = (WeightedSampler(weights, 6000, world, 1, replacement=False, seed=7) for world in (3, 2))
    list(saved)
    assert list(itertools.islice(saved, 100)) == expected[1:300:3]
    resumed.load_state_dict(saved.state_dict())
    assert list(resumed) == expected[301::2]
    for saver, loader in itertools.permutations([saved, WeightedSampler(weights, 6000, seed=7)]):
        with pytest.raises(InvalidArgument, match="expected the state_dict"):
            loader.load_state_dict(saver.state_dict())
    with pytest.raises(InvalidArgument, match="num_samples='6,751 draws': expected at most 6,750"):
        WeightedSampler(weights, 6751, replacement=False)


def test_without_replacement_weights_change_only_between_passes():
    from tensorgen.torch import WeightedSampler

    sampler = WeightedSampler([1, 1, 1, 0], 3, replacement=False)
    indices = iter(sampler)
    first = next(indices)
    with pytest.raises(Unsupported, match="would repeat samples"):
        sampler.weights = [0, 1, 1, 1]
    assert sorted([first, *indices]) == [0, 1, 2]
    with pytest.raises(InvalidArgument, match="at most 2"):
        sampler.weights = [0, 0, 1, 1]
    sampler.weights = [0, 1, 1, 1]
    assert sorted(sampler) == [1, 2, 3]
