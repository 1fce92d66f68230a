"""A mixture's state, loaded into a sampler with another schedule, other datasets or another length."""

import itertools
import json
import pickle
import re

import numpy as np
import pytest

from tensorgen import InvalidArgument
from tests.support.releases import recorded
from tests.training.samplers import LOCAL

pytestmark = pytest.mark.frameworks

SIZES, WEIGHTS = [900, 50], [7, 3]
MORE_SIZES = [*SIZES, 400]
RELEASED_SIZES, RELEASED_WEIGHTS = [90, 0, 23], [0.7, 0, 0.3]


def sampler_of(sizes=SIZES, weights=WEIGHTS, n=100, world=1, rank=0, **options):
    from tensorgen.torch import MixtureSampler

    return MixtureSampler(sizes, weights, n, world, rank, **{"seed": 7} | options)


def state_at(epoch, drawn, **options):
    sampler = sampler_of(**options)
    sampler.set_epoch(epoch)
    list(itertools.islice(sampler, drawn))
    return json.loads(json.dumps(sampler.state_dict()))


def changed_at(position):
    return {0: [*WEIGHTS, 0], position: [1, 1, 5]}


def whole(position):
    return LOCAL.mixture(3000, MORE_SIZES, changed_at(position), seed=7).tolist()


@pytest.mark.parametrize("n", [100, 250, 60, 30])
@pytest.mark.parametrize(("epoch", "drawn"), [(0, 40), (3, 0), (3, 40), (3, 100)])
def test_a_new_blend_and_length_go_on_from_the_saved_position_and_keep_the_epochs_number(n, epoch, drawn):
    position = 100 * epoch + drawn
    sampler = sampler_of(MORE_SIZES, changed_at(position), n)
    sampler.load_state_dict(state_at(epoch, drawn))
    seen = []
    for named in range(epoch, epoch + 3):
        sampler.set_epoch(named)
        seen += sampler
    rest = 0 if drawn == 100 else max(n - drawn, 0)
    assert seen == whole(position)[position : position + rest + 2 * n]
    for again in sampler_of(MORE_SIZES, changed_at(position), 77), sampler_of(MORE_SIZES, changed_at(position), n):
        again.load_state_dict(sampler.state_dict())
        assert list(pickle.loads(pickle.dumps(again))) == whole(position)[position + len(seen) :][: again.n]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("steps", [7, 25])
def test_so_they_do_in_a_stateful_loader(workers, steps):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def loader_of(sampler):
        return StatefulDataLoader(range(1350), 4, sampler=sampler, num_workers=workers)

    before, position = loader_of(sampler_of()), 200 + 4 * steps
    before.sampler.set_epoch(2)
    list(itertools.islice(before, steps))
    after = loader_of(sampler_of(MORE_SIZES, changed_at(position), 160))
    after.load_state_dict(before.state_dict())
    seen = []
    for epoch in 2, 3:
        after.sampler.set_epoch(epoch)
        seen += [index for batch in after for index in batch.tolist()]
    assert seen == whole(position)[position : 460 if steps == 25 else 520]


def test_a_planned_change_can_be_moved_or_dropped_until_it_is_reached():
    state = state_at(1, 20, sizes=MORE_SIZES, weights=changed_at(120))
    for sampler in sampler_of(), sampler_of(MORE_SIZES, changed_at(500) | {50: [*WEIGHTS, 0]}):
        sampler.load_state_dict(state)
        assert list(sampler) == whole(500)[120:200]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"weights": [7, 4]}, "state.weights: dataset 1 has the weight 3.0 at position 0 in the state, and 4.0 in"),
        ({"sizes": MORE_SIZES, "weights": changed_at(139)}, "at position 139 in the state, and 1.0 in this sampler"),
        ({"sizes": MORE_SIZES, "weights": [7, 3, 1]}, "dataset 2 has the weight 0.0 at position 0"),
        ({"sizes": [900], "weights": [7]}, "dataset 1 has the weight 3.0 at position 0 in the state, and 0.0"),
        ({"weights": {0: WEIGHTS, 9: [1, 1]}}, "The state is at position 140, so new weights can start there"),
        ({"sizes": [900, 51]}, "state.sizes: dataset 1 has 50 samples in the state, and 51 in this sampler"),
        ({"shards": [10, None]}, "state.shards: dataset 0 is read by no shards in the state, and by 90 shards"),
        ({"seed": 8}, "state.seed='7': expected 8"),
    ],
)
def test_any_other_state_is_refused_with_what_differs_and_changes_nothing(options, problem):
    sampler = sampler_of(n=64, **options)
    with pytest.raises(InvalidArgument, match=re.escape(problem)):
        sampler.load_state_dict(state_at(1, 40))
    assert list(sampler) == list(sampler_of(n=64, **options))


def test_a_state_belongs_to_its_window_and_a_damaged_one_is_refused():
    state = state_at(0, 9, shards=[10, None], window=8)
    with pytest.raises(InvalidArgument, match="the window is 8 in the state, and 9"):
        sampler_of(shards=[10, None], window=9).load_state_dict(state)
    for damaged in state["weights"][:-9], "[]", None, state["weights"].replace("900", "-1"):
        with pytest.raises(InvalidArgument, match="is it damaged"):
            sampler_of(shards=[10, None], window=8).load_state_dict(state | {"weights": damaged})


@pytest.fixture
def released():
    """A version 1 state, and the rest of its epoch on rank 1 of 3."""
    (case,) = (case for case in recorded("torch_states") if case["state"]["kind"] == "tensorgen.MixtureSampler")
    return case["state"], case["next"][0]


def test_a_released_state_loads_into_a_new_blend(released):
    state, following = released
    position = int(state["epoch"]) * 101 + int(state["position"])
    schedule = {0: [*RELEASED_WEIGHTS, 0], position + 30: [0] * len(RELEASED_WEIGHTS) + [1]}
    sampler = sampler_of([*RELEASED_SIZES, 500], schedule, 300, 3, 1)
    sampler.load_state_dict(state)
    got = list(sampler)
    assert got[:10] == following[:10]
    assert min(got[10:]) >= sum(RELEASED_SIZES)
    with pytest.raises(InvalidArgument, match=f"at position {position - 1} in the state"):
        sampler_of([*RELEASED_SIZES, 500], schedule | {position - 1: schedule[position + 30]}).load_state_dict(state)
    with pytest.raises(InvalidArgument, match=r"sizes or weights differ from this sampler's, which are \[900, 50\]"):
        sampler_of().load_state_dict(state)


def test_a_released_state_loads_from_a_distributed_checkpoint(released, tmp_path):
    from torch.distributed import checkpoint

    state, following = released
    checkpoint.save({"sampler": state}, checkpoint_id=tmp_path, no_dist=True)
    sampler = sampler_of(RELEASED_SIZES, RELEASED_WEIGHTS, 101, 3, 1)
    checkpoint.load({"sampler": sampler}, checkpoint_id=tmp_path, no_dist=True)
    assert list(sampler) == following


@pytest.mark.parametrize("options", [{}, {"shards": [9, None, 4], "window": 8}, {"drop_last": True}])
def test_trace_and_usage_tell_what_the_ranks_got(client, options):
    def ranks():
        return [sampler_of(MORE_SIZES, changed_at(130), 100, 3, rank, **options) for rank in range(3)]

    tracer, starts = sampler_of(MORE_SIZES, changed_at(130), 100, 3, client=client, **options), [0, 900, 950]
    for rank, sampler in enumerate(ranks()):
        sampler.set_epoch(1)
        got = list(sampler)
        for step in range(9):
            traced = tracer.trace(step, rank, batch_size=4, epoch=1)
            assert [starts[dataset] + item for dataset, item in traced] == got[4 * step : 4 * step + 4]
            assert all(0 <= item < MORE_SIZES[dataset] for dataset, item in traced)
    datasets = np.searchsorted(starts, whole(130), "right") - 1
    for step, position in (0, 100), (5, 160), (9, 200):
        assert tracer.usage(step, batch_size=4, epoch=1) == np.bincount(datasets[:position], minlength=3).tolist()
    with pytest.raises(InvalidArgument, match="step=9: expected a whole number from 0 to 8"):
        tracer.trace(9, batch_size=4)
