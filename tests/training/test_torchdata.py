"""Samplers inside torchdata's StatefulDataLoader, in a loop of the user's own."""

import copy
import itertools

import pytest

from tests.training import samplers
from tests.training.ranks import on_ranks, place

pytestmark = pytest.mark.frameworks

KINDS = ["Sampler", "DistributedSampler", "sharded", "MixtureSampler", "WeightedSampler"]
EPOCHS = 3


def loader_of(kind, n, workers, **options):
    from torchdata.stateful_dataloader import StatefulDataLoader

    sampler = samplers.make(kind, n, *place())
    return StatefulDataLoader(range(99), **{"batch_size": 4} | options, sampler=sampler, num_workers=workers)


def train(loader, first_epoch=0, names_epochs=True):
    """What it saw, and every way to resume: (steps done, epoch to name, state)."""
    seen, saved = [], []
    for epoch in range(first_epoch, EPOCHS):
        if names_epochs:
            loader.sampler.set_epoch(epoch)
        for batch in loader:
            seen.append((epoch, batch.tolist()))
            saved.append((len(seen), epoch, copy.deepcopy(loader.state_dict())))
        if seen:  # the next epoch is named, with the state from this one's last batch or from after it
            saved += [(len(seen), epoch + 1, state) for state in (saved[-1][2], loader.state_dict())]
    return seen, saved


def check_every_stop(kind, workers, share=lambda saved: saved, **options):
    n = 10 * place()[1] + 1
    expected = samplers.unbroken(kind, n, EPOCHS, *place(), drop_last=options.get("drop_last"))
    seen, saved = train(loader_of(kind, n, workers, **options))
    assert seen == expected
    for steps, epoch, state in share(saved):
        loader = loader_of(kind, n, workers, **options)
        loader.load_state_dict(state)
        assert train(loader, epoch)[0] == expected[steps:], (steps, epoch)
        assert len(loader) == len(expected) // EPOCHS


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_run_stopped_at_any_step_goes_on_as_an_unbroken_one(kind, workers):
    check_every_stop(kind, workers)


@pytest.mark.parametrize(
    ("workers", "options"), [(0, {"drop_last": True}), (2, {"drop_last": True}), (2, {"persistent_workers": True})]
)
@pytest.mark.parametrize("kind", KINDS[:2])
def test_so_it_does_with_the_loaders_options(kind, workers, options):
    check_every_stop(kind, workers, **options)


@pytest.mark.parametrize(
    ("workers", "options"),
    [(0, {}), (2, {}), (0, {"drop_last": True}), (2, {"drop_last": True}), (2, {"persistent_workers": True})],
)
def test_a_weighted_sampler_needs_no_set_epoch_to_resume(workers, options):
    expected = samplers.unbroken("MixtureSampler", 11, EPOCHS, drop_last=options.get("drop_last"))
    loader, seen, saved = loader_of("MixtureSampler", 11, workers, **options), [], []
    for epoch in range(EPOCHS):
        for batch in loader:
            seen.append((epoch, batch.tolist()))
            saved.append((len(seen), epoch, copy.deepcopy(loader.state_dict())))
        saved.append((len(seen), epoch + 1, copy.deepcopy(loader.state_dict())))
    assert seen == expected
    for steps, epoch, state in saved:
        loader = loader_of("MixtureSampler", 11, workers, **options)
        loader.load_state_dict(state)
        assert train(loader, epoch, names_epochs=False)[0] == expected[steps:], (steps, epoch)


def from_rank_zeros_state(_):
    import torch

    def share(saved):
        torch.distributed.broadcast_object_list(saved)
        return saved

    for kind, workers in [*itertools.product(KINDS, [0]), *itertools.product(KINDS[:2], [2])]:
        check_every_stop(kind, workers, share)


def test_so_it_does_on_two_ranks(tmp_path):
    on_ranks(2, from_rank_zeros_state, tmp_path)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", KINDS[:2])
def test_the_epoch_that_is_named_and_the_one_that_is_restored(kind, workers):
    def resumed(*epochs, loader=None):
        loader = loader or loader_of(kind, 40, workers)
        loader.load_state_dict(copy.deepcopy(state))
        for epoch in epochs:
            loader.sampler.set_epoch(epoch)
        return [batch.tolist() for batch in loader]

    first = loader_of(kind, 40, workers)
    first.sampler.set_epoch(1)
    list(itertools.islice(first, 3))
    state = first.state_dict()
    assert resumed() == resumed(0) == resumed(1) == samplers.batches(kind, 40, 1)[3:]
    assert resumed(2) == samplers.batches(kind, 40, 2)  # the loop had left epoch 1 early
    first.sampler.set_epoch(5)
    list(first)
    assert resumed(loader=first) == samplers.batches(kind, 40, 1)[3:]  # rolled back, in the same process


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_resumes_on_another_number_of_ranks(workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def loader(rank, world):
        sampler = samplers.make("DistributedSampler", 100, rank, world)
        return StatefulDataLoader(range(100), 4, sampler=sampler, num_workers=workers)

    first = loader(0, 2)
    list(itertools.islice(first, 5))
    for rank in range(3):
        resumed = loader(rank, 3)
        resumed.load_state_dict(first.state_dict())
        seen = [index for batch in resumed for index in batch.tolist()]
        assert seen == samplers.order("Sampler", 100, 0)[40 + rank :: 3].tolist()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_without_batches_resumes(workers):
    first, second = (loader_of("Sampler", 40, workers, batch_size=None) for _ in range(2))
    head = list(itertools.islice(first, 13))
    second.load_state_dict(first.state_dict())
    assert (head + list(second), len(second)) == (samplers.order("Sampler", 40, 0).tolist(), 40)
