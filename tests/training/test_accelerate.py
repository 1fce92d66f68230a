"""Samplers behind `accelerator.prepare`, which counts epochs from 0, reads a batch ahead, and shards batches."""

import copy
import itertools
import warnings
from unittest import mock

import pytest

from tensorgen import Unsupported
from tensorgen.values.versions import version_of
from tests.training import samplers
from tests.training.ranks import on_ranks, place

pytestmark = [pytest.mark.trainers, pytest.mark.filterwarnings("ignore")]

KINDS, EPOCHS = ["Sampler", "DistributedSampler"], 3


def prepared(sampler, workers=0, is_stateful=False, drop_last=False, hides_sampler=False):
    """accelerate keeps a loader's batch sampler, and only torchdata's passes a sampler's state on."""
    from accelerate import Accelerator, DataLoaderConfiguration
    from torch.utils.data import DataLoader
    from torchdata.stateful_dataloader import StatefulDataLoader

    accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(use_stateful_dataloader=is_stateful))
    kind = StatefulDataLoader if is_stateful and not hides_sampler else DataLoader
    return accelerator.prepare(kind(range(99), 4, sampler=sampler, num_workers=workers, drop_last=drop_last))


def train(sampler, loader, first_epoch, names_epochs, save):
    seen, saved = [], []
    for epoch in range(first_epoch, EPOCHS):
        if names_epochs:
            sampler.set_epoch(epoch)
        for step, batch in enumerate(loader, 1):
            seen.append((epoch, batch.tolist()))
            saved.append(copy.deepcopy(save(step, batch)))
    return seen, saved


def expected_of(kind, n, drop_last):
    """accelerate gives the ranks whole batches in turn."""
    rank, world = place()
    epochs = (samplers.batches(kind, n, epoch, drop_last=drop_last) for epoch in range(EPOCHS))
    return [(epoch, batch) for epoch, batches in enumerate(epochs) for batch in batches[rank::world]]


def check_saving_by_hand(kind, workers, names_epochs, drop_last=False):
    world = place()[1]
    n = 12 * world + drop_last
    sampler, expected = samplers.make(kind, n), expected_of(kind, n, drop_last)
    loader = prepared(sampler, workers, drop_last=drop_last)
    seen, saved = train(sampler, loader, 0, names_epochs, lambda step, _: sampler.state_dict(4 * world * step))
    assert seen == expected
    for steps, state in enumerate(saved, 1):
        sampler = samplers.make(kind, n)
        sampler.load_state_dict(state)
        loader = prepared(sampler, workers, drop_last=drop_last)
        assert train(sampler, loader, sampler.epoch, names_epochs, lambda *_: None)[0] == expected[steps:], steps


def check_a_stateful_loader(kind, workers, names_epochs, drop_last=False, hides_sampler=False):
    n = 12 * place()[1] + drop_last
    sampler, expected = samplers.make(kind, n), expected_of(kind, n, drop_last)
    loader = prepared(sampler, workers, True, drop_last, hides_sampler)
    seen, saved = train(sampler, loader, 0, names_epochs, lambda *_: loader.state_dict())
    assert seen == expected
    for steps, state in enumerate(saved, 1):
        epoch = expected[steps - 1][0]
        is_last = steps % 3 == 0
        # At an epoch's last batch, one who names that epoch again has nothing of it left.
        for first_epoch in {epoch + is_last, epoch if names_epochs and not hides_sampler else epoch + is_last}:
            sampler = samplers.make(kind, n)
            resumed = prepared(sampler, workers, True, drop_last, hides_sampler)
            resumed.load_state_dict(copy.deepcopy(state))
            assert train(sampler, resumed, first_epoch, names_epochs, lambda *_: None)[0] == expected[steps:], steps


@pytest.mark.parametrize("names_epochs", [True, False])
@pytest.mark.parametrize(
    ("kind", "workers", "drop_last"),
    [
        ("Sampler", 0, False),
        ("sharded", 0, True),
        *itertools.product(["DistributedSampler", "MixtureSampler"], [0, 2], [False, True]),
    ],
)
@pytest.mark.parametrize("check", [check_saving_by_hand, check_a_stateful_loader])
def test_a_run_stopped_at_any_step_goes_on_as_an_unbroken_one(check, kind, workers, names_epochs, drop_last):
    check(kind, workers, names_epochs, drop_last)


@pytest.mark.parametrize(("workers", "is_stateful"), [(0, False), (2, False), (0, True), (2, True)])
@pytest.mark.parametrize("kind", KINDS)
def test_a_restored_epoch_outlasts_prepare(kind, workers, is_stateful):
    sampler = samplers.make(kind, 40)
    sampler.load_state_dict(sampler.state_dict() | {"epoch": "1", "position": "12"})
    loader = prepared(sampler, workers, is_stateful)
    sampler.set_epoch(1)
    assert [(epoch, batch.tolist()) for epoch in (1, 2) for batch in loader] == samplers.unbroken(kind, 40, 3)[13:]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_that_hides_its_sampler_needs_the_epoch_named_and_says_so(workers):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*set_epoch")
        check_a_stateful_loader("DistributedSampler", workers, names_epochs=True, hides_sampler=True)
        check_a_stateful_loader("DistributedSampler", workers, names_epochs=False)
    loader = prepared(samplers.make("DistributedSampler", 40), workers, is_stateful=True, hides_sampler=True)
    with pytest.warns(UserWarning, match=r"Call sampler.set_epoch\(epoch\)"):
        [list(loader) for _ in range(2)]


def epochs_behind(make_batches, sampler, passes):
    from accelerate import Accelerator
    from torch.utils.data import DataLoader

    loader = Accelerator(cpu=True).prepare(DataLoader(range(99), batch_sampler=make_batches(sampler, 4, False)))
    return [[batch.tolist() for batch in loader] for _ in range(passes)]


@pytest.mark.parametrize("kind", ["DistributedSampler", "WeightedSampler"])
def test_an_epoch_that_the_users_batch_sampler_names_is_not_taken_for_a_count(kind):
    from torch.utils.data import BatchSampler

    class Fixed(BatchSampler):
        def __iter__(self):
            self.sampler.set_epoch(7)
            yield from super().__iter__()

    class Shifted:
        def __init__(self, *arguments):
            self.inner = BatchSampler(*arguments)

        def set_epoch(self, epoch):
            self.inner.sampler.set_epoch(epoch + 7)

        def __iter__(self):
            return iter(self.inner)

    assert epochs_behind(Fixed, samplers.make(kind, 40), 3) == [samplers.batches(kind, 40, 7)] * 3
    assert epochs_behind(Shifted, samplers.make(kind, 40), 2) == [samplers.batches(kind, 40, each) for each in (7, 8)]


def test_a_count_that_the_users_batch_sampler_passes_on_does_not_undo_a_restore():
    from torch.utils.data import BatchSampler

    class Forwarding(BatchSampler):
        def set_epoch(self, epoch):
            self.sampler.set_epoch(epoch)

    sampler = samplers.make("DistributedSampler", 40)
    sampler.load_state_dict(sampler.state_dict() | {"epoch": "3", "position": "12"})
    first, second = (samplers.batches("Sampler", 40, epoch) for epoch in (3, 4))
    assert epochs_behind(Forwarding, sampler, 2) == [first[3:], second]


def test_a_weighted_sampler_moves_on_when_accelerate_does_not_count_a_pass():
    loader = prepared(samplers.make("MixtureSampler", 12))
    seen = [(epoch, batch.tolist()) for epoch in range(3) for batch in itertools.islice(loader, len(loader))]
    assert seen == samplers.unbroken("MixtureSampler", 12, 3)


def pretend_version(version):
    import accelerate

    return mock.patch.object(accelerate, "__version__", version)


@pytest.mark.parametrize("way", ["by hand", "stateful", "hidden", "skipping"])
def test_an_old_accelerate_trains_but_does_not_resume(way):
    from accelerate import skip_first_batches

    def loader_of(sampler):
        return prepared(sampler, is_stateful=way in ("stateful", "hidden"), hides_sampler=way == "hidden")

    with pretend_version("1.9.0"):
        first, second = (samplers.make("DistributedSampler", 40) for _ in range(2))
        loader, resumed = loader_of(first), loader_of(second)
        assert [batch.tolist() for batch in itertools.islice(loader, 3)] == samplers.batches("Sampler", 40, 0)[:3]
        if way == "by hand":
            second.load_state_dict(first.state_dict(12))
        elif way == "skipping":
            resumed = skip_first_batches(resumed, 3)
        else:
            resumed.load_state_dict(loader.state_dict())
        with pytest.raises(Unsupported, match=r"accelerate 1\.9\.0 resumes.*accelerate 1\.10 or later"):
            list(resumed)


def with_two_processes(_):
    with pretend_version("1.12.0"), pytest.raises(Unsupported, match=r"accelerate 1\.13 or later"):
        check_a_stateful_loader("DistributedSampler", 0, names_epochs=True, hides_sampler=True)
    for kind, workers in itertools.product(KINDS, [0, 2]):
        check_saving_by_hand(kind, workers, names_epochs=bool(workers))
        if version_of("accelerate") >= (1, 13):  # an older one is refused, as above
            check_a_stateful_loader(kind, workers, names_epochs=True, hides_sampler=True)
    for kind in KINDS:
        with pytest.warns(UserWarning, match=r"accelerate is sharding this sampler again.*num_replicas=1"):
            list(prepared(samplers.make(kind, 40, *place())))


def test_so_it_does_on_two_ranks(tmp_path):
    on_ranks(2, with_two_processes, tmp_path)
