"""The samplers of `tensorgen.torch`, beside torch's own and without a trainer."""

import collections
import inspect
import itertools
import json
import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorgen import InvalidArgument
from tensorgen_server.operations.choice import plan
from tests.training import samplers

pytestmark = pytest.mark.frameworks


@pytest.fixture(scope="module")
def ours():
    import tensorgen.torch

    return tensorgen.torch


@pytest.fixture(scope="module")
def data():
    import torch

    return torch.utils.data


def test_it_takes_torchs_arguments_and_is_torchs_class(ours, data):
    def described(kind):
        return [(each.name, each.kind, each.default) for each in inspect.signature(kind.__init__).parameters.values()]

    assert described(ours.DistributedSampler)[:7] == described(data.DistributedSampler)
    assert ours.DistributedSampler[int](range(3), 1, 0, False).shuffle is False
    for kind in ("DistributedSampler", "MixtureSampler", "WeightedSampler"):
        assert issubclass(getattr(ours, kind), data.DistributedSampler)
    for arguments in ((), (2, 2), (2, -1)):  # no process group; no such rank
        for kind in (data.DistributedSampler, ours.DistributedSampler):
            with pytest.raises(ValueError, match=r"process group|Invalid rank"):
                kind(range(9), *arguments)


@given(
    n=st.integers(1, 60),
    world=st.integers(1, 9),
    shuffle=st.booleans(),
    seed=st.integers(-99, 2**62),
    drop_last=st.booleans(),
    epoch=st.integers(0, 999),
)
def test_with_torchs_profile_it_equals_torchs(ours, data, n, world, shuffle, seed, drop_last, epoch):
    def outcome(sampler):
        early = iter(sampler)
        sampler.set_epoch(epoch)
        names = "num_replicas", "rank", "epoch", "drop_last", "num_samples", "total_size", "shuffle", "seed", "dataset"
        return list(early), list(sampler), list(sampler), len(sampler), [getattr(sampler, name) for name in names]

    for rank in range(world):
        arguments = range(n), world, rank, shuffle, seed, drop_last
        assert outcome(ours.DistributedSampler(*arguments, profile="torch")) == outcome(
            data.DistributedSampler(*arguments)
        )


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize(("n", "world"), [(0, 2), (3, 8), (10_001, 4)])
def test_without_padding_each_sample_comes_once(ours, n, world, shuffle):
    ranks = [ours.DistributedSampler(range(n), world, rank, shuffle, pad=False) for rank in range(world)]
    assert sorted(itertools.chain(*ranks)) == list(range(n))
    assert [len(each) for each in ranks] == [len(list(each)) for each in ranks]
    assert ranks[0].total_size == n


@pytest.mark.parametrize("kind", ["DistributedSampler", "MixtureSampler", "WeightedSampler"])
def test_it_resumes_on_another_world_size_with_a_constant_len(kind):
    before = [samplers.make(kind, 100, rank, 4) for rank in range(4)]
    for sampler in before:
        sampler.set_epoch(2)
    seen = [index for turn in itertools.islice(zip(*before, strict=True), 10) for index in turn]
    after = [samplers.make(kind, 100, rank, 3) for rank in range(3)]
    for sampler in after:
        sampler.load_state_dict(json.loads(json.dumps(before[0].state_dict())))
        sampler.set_epoch(2)
    after = pickle.loads(pickle.dumps(after))
    assert len(after[0]) == 34
    seen += [index for turn in zip(*after, strict=True) for index in turn]
    assert seen == samplers.order(kind, 100, 2).tolist()
    assert len(list(after[0])) == len(after[0]) == 34


def test_an_abandoned_restore_is_followed_by_a_whole_pass():
    sampler = samplers.make("DistributedSampler", 100)
    sampler.load_state_dict(sampler.state_dict() | {"position": "30"})
    assert next(iter(sampler)) == samplers.order("Sampler", 100, 0)[30]
    assert len(sampler) == len(list(sampler)) == 100


def test_its_states_are_those_of_the_plain_sampler(ours):
    state = samplers.make("Sampler", 40).state_dict()
    assert samplers.make("DistributedSampler", 40).state_dict() == state
    for other, field in (
        (ours.DistributedSampler(range(40), 1, 0, shuffle=False, seed=7), "state.profile"),
        (samplers.make("WeightedSampler", 40), "state="),
    ):
        with pytest.raises(InvalidArgument, match=field):
            other.load_state_dict(state)
    with pytest.raises(InvalidArgument, match=r"state\.weights"):
        ours.WeightedSampler([1] * 40, 40, seed=7).load_state_dict(samplers.make("WeightedSampler", 40).state_dict())


@pytest.mark.parametrize("shuffle", [True, False])
def test_a_huge_dataset_takes_little_memory_wherever_it_resumes(ours, local, shuffle):
    n, position = 10**18, 10**17
    sampler = ours.DistributedSampler(range(n), 1000, 3, shuffle, client=local)
    next(iter(sampler))
    tracemalloc.start()
    sampler.load_state_dict(sampler.state_dict() | {"position": str(position)})
    (last,) = collections.deque(itertools.islice(sampler, 200_000), maxlen=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
    position += 199_999_003
    assert (len(sampler), last) == (10**15, local.randperm(n, seed=0, select=position) if shuffle else position)


def test_a_mixture_takes_datasets_their_concatenation_or_their_sizes(ours, data):
    import torch

    datasets = [data.TensorDataset(torch.zeros(5)), range(0), list(range(9))]
    forms = datasets, data.ConcatDataset(datasets), [5, 0, 9], np.array([5, 0, 9]), torch.tensor([5, 0, 9])
    for form in (*forms, iter(datasets), list(forms[-1])):
        assert (
            list(ours.MixtureSampler(form, [1, 0, 2], 30))
            == samplers.LOCAL.mixture(30, [5, 0, 9], [1, 0, 2], seed=0).tolist()
        )
    with pytest.raises(InvalidArgument, match="datasets="):
        ours.MixtureSampler(datasets[0], [1], 30)
    with pytest.raises(InvalidArgument, match=r"sizes\[1\]=0"):
        ours.MixtureSampler(datasets, [1, 1, 1], 30)


def test_a_mixtures_epochs_repeat_nothing_until_a_dataset_is_used_up(ours):
    sampler, seen = ours.MixtureSampler([60, 60], [1, 1], 40), []
    for epoch in range(3):
        sampler.set_epoch(epoch)
        seen += sampler
    assert sorted(seen) == list(range(120))


@pytest.mark.parametrize(("world", "batch_size"), [(2, 1), (1, 2), (2, 4), (8, 4)])
def test_every_rank_and_batch_slot_gets_every_source(ours, world, batch_size):
    for rank in range(world):
        indices = np.array(list(ours.MixtureSampler([500, 500], [1, 1], 32_000, world, rank)))
        shares = (indices.reshape(-1, batch_size) < 500).mean(axis=0)
        assert (abs(shares - 0.5) < 0.06).all()


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_weighted_sampler_makes_its_table_once(ours, client, is_remote):
    weights = np.random.default_rng(int(is_remote)).random(50_000)
    sampler = ours.WeightedSampler(weights, 300_000, client=client if is_remote else None)
    with mock.patch.object(plan, "_guide", wraps=plan._guide) as guide:
        first = list(sampler)
        sampler.set_epoch(1)
        assert list(sampler) != first
    assert guide.call_count == 1
    assert first == samplers.LOCAL.choice(300_000, weights, seed=0).tolist()


def test_one_rank_is_not_assumed_in_a_launch_whose_group_is_not_up_yet(ours, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    sampler = ours.WeightedSampler([1], 9)
    for use in (len, list):
        with pytest.raises(ValueError, match="process group"):
            use(sampler)


def test_a_default_client_is_shared_only_if_it_caches_nothing(ours):
    def client_of(**options):
        return ours.DistributedSampler(range(9), 1, 0, **options)._client

    assert client_of() is client_of(seed=1)
    for options in {"shards": 3}, {"profile": "torch"}:
        assert client_of(**options) is not client_of(**options)


def test_without_the_server_it_asks_for_a_client(ours):
    ours.samplers._shared_client.cache_clear()
    with mock.patch("importlib.util.find_spec", return_value=None):
        assert list(ours.DistributedSampler(range(3), 1, 0, shuffle=False)) == [0, 1, 2]
        with pytest.raises(InvalidArgument, match="client=None: expected a Client"):
            ours.DistributedSampler(range(3), 1, 0)
