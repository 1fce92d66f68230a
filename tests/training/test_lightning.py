"""Samplers inside Lightning's Trainer, which sets the epoch, keeps `len`, and shards what it does not know."""

import functools
import itertools
import json
import os
import string
import sys
import warnings

import pytest

from benchmarks.fleet.sockets import free_port
from tensorgen import InvalidArgument, Unsupported
from tests.support.processes import ROOT, run
from tests.training import samplers
from tests.training.ranks import LOOPBACK, on_ranks, place

pytestmark = [pytest.mark.trainers, pytest.mark.filterwarnings("ignore")]


@functools.cache
def recorder():
    import lightning
    import torch

    class Recorder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

        def training_step(self, batch, _):
            self.seen.append((self.current_epoch, batch.tolist()))
            return self.weight.sum()

        def validation_step(self, *_):
            pass

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    return Recorder


def fit(loader, epochs, folder=None, resume=None, **options):
    """What it saw. With a folder it saves after every step, and at the end of each validation and epoch."""
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint
    from torch.utils.data import DataLoader

    moments = {
        "batch": {"every_n_train_steps": 1},
        "validation": {"save_on_train_epoch_end": False},
        "epoch": {"save_on_train_epoch_end": True},
    }
    savers = [
        type(name, (ModelCheckpoint,), {})(folder, name + "-{step}", save_top_k=-1, **when)
        for name, when in moments.items()
        if folder
    ]
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=place()[1],
        max_epochs=epochs,
        callbacks=savers,
        logger=False,
        enable_checkpointing=bool(folder),
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        **options,
    )
    model = recorder()()
    trainer.fit(model, loader, DataLoader(range(2)), ckpt_path=resume)
    return model.seen


def loader_of(kind, n, workers, is_stateful=True, **options):
    from torch.utils.data import DataLoader
    from torchdata.stateful_dataloader import StatefulDataLoader

    sampler = samplers.make(kind, n, *place())
    return (StatefulDataLoader if is_stateful else DataLoader)(
        range(99), 4, sampler=sampler, num_workers=workers, **options
    )


def check_every_stop(folder, kind, workers, drop_last=False, **options):
    n, epochs, most = 10 * place()[1] + 1, 3, options.get("limit_train_batches")
    expected = [
        (epoch, batch)
        for epoch in range(epochs)
        for batch in samplers.batches(kind, n, epoch, *place(), drop_last)[:most]
    ]
    assert fit(loader_of(kind, n, workers, drop_last=drop_last), epochs, folder, **options) == expected
    saved = sorted(folder.glob("*.ckpt"))
    assert len(saved) == len(expected) + 2 * epochs
    for path in saved:
        seen = fit(loader_of(kind, n, workers, drop_last=drop_last), epochs, resume=path, **options)
        assert seen == expected[int(path.stem.rpartition("=")[2]) :], path.name


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Sampler", {}),
        ("DistributedSampler", {}),
        ("DistributedSampler", {"drop_last": True}),
        ("WeightedSampler", {"reload_dataloaders_every_n_epochs": 1}),
        ("sharded", {}),
        ("MixtureSampler", {}),
        ("MixtureSampler", {"limit_train_batches": 2}),
    ],
)
def test_a_run_stopped_at_any_step_goes_on_as_an_unbroken_one(tmp_path, kind, workers, options):
    check_every_stop(tmp_path, kind, workers, **options)


def with_a_new_blend(checkpoint, position, n, workers=0, folder=None, **options):
    """The indices of a resumed run, and those of the whole mixture."""
    from torchdata.stateful_dataloader import StatefulDataLoader

    from tensorgen.torch import MixtureSampler

    blend = [*samplers.SIZES, 70], {0: [*samplers.WEIGHTS, 0], position: [1, 1, 5]}
    sampler = MixtureSampler(*blend, n, seed=samplers.SEED)
    seen = fit(StatefulDataLoader(range(99), 4, sampler=sampler, num_workers=workers), 4, folder, checkpoint, **options)
    whole = samplers.LOCAL.mixture(999, *blend, seed=samplers.SEED)
    return [index for _, batch in seen for index in batch], whole.tolist()


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("name", "step", "n", "end"), [("batch", 4, 8, 36), ("batch", 5, 16, 60), ("epoch", 6, 8, 40)])
def test_a_new_blend_and_length_go_on_from_a_checkpoint_and_from_each_later_one(tmp_path, workers, name, step, n, end):
    fit(loader_of("MixtureSampler", 12, workers), 3, tmp_path)
    seen, whole = with_a_new_blend(tmp_path / f"{name}-step={step}.ckpt", 4 * step, n, workers, tmp_path / "new")
    assert seen == whole[4 * step : end]
    later = sorted(tmp_path.glob("new/*.ckpt"))
    assert len(later) > 6
    for path in later:
        seen, _ = with_a_new_blend(path, 4 * step, n, workers)
        assert seen == whole[4 * int(path.stem.rpartition("=")[2]) : end], path.name


def test_a_change_that_lightning_cannot_follow_is_refused(tmp_path):
    fit(loader_of("MixtureSampler", 12, 0), 3, tmp_path)
    for step, n, options in (5, 8, {}), (6, 20, {}), (4, 20, {"reload_dataloaders_every_n_epochs": 1}):
        with pytest.raises(Unsupported, match="Keep num_samples=12"):
            with_a_new_blend(tmp_path / f"batch-step={step}.ckpt", 4 * step, n, **options)
    for name in "batch", "epoch":
        seen, whole = with_a_new_blend(tmp_path / f"{name}-step=6.ckpt", 24, 12)
        assert seen == whole[24:48]
        with pytest.raises(InvalidArgument, match="at position 23 in the state"):
            with_a_new_blend(tmp_path / f"{name}-step=6.ckpt", 23, 12)


@pytest.mark.parametrize("kind", ["Sampler", "DistributedSampler"])
def test_later_epochs_keep_their_length(tmp_path, kind):
    fit(loader_of(kind, 40, 0), 2, tmp_path)
    seen = fit(loader_of(kind, 40, 0), 4, resume=tmp_path / "batch-step=13.ckpt")
    assert [sum(len(batch) for at, batch in seen if at == epoch) for epoch in (1, 2, 3)] == [28, 40, 40]


def test_so_they_do_from_a_checkpoint_of_the_first_release(tmp_path):
    import torch

    fit(loader_of("Sampler", 40, 0), 2, tmp_path)
    checkpoint = torch.load(tmp_path / "batch-step=13.ckpt")
    del checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"][0]["_sampler_iter_state"]["sampler_iter_state"]
    torch.save(checkpoint, tmp_path / "old.ckpt")
    assert fit(loader_of("Sampler", 40, 0), 4, resume=tmp_path / "old.ckpt") == samplers.unbroken("Sampler", 40, 4)[13:]


@pytest.mark.parametrize("workers", [0, 2])
def test_runs_that_max_steps_ends_add_up_to_an_unbroken_one(tmp_path, workers):
    seen, saved = [], None
    for steps in (13, 15, 20, 27, 45):
        seen += fit(loader_of("DistributedSampler", 40, workers), -1, tmp_path, saved, max_steps=steps)
        saved = tmp_path / f"epoch-step={steps}.ckpt"  # by when Lightning has counted the epoch as done
    assert [batch for _, batch in seen] == [batch for _, batch in samplers.unbroken("Sampler", 40, 5)[:45]]


@pytest.mark.parametrize("workers", [0, 2])
def test_an_epoch_that_lightning_gives_up_is_not_repeated(tmp_path, workers):
    fit(loader_of("DistributedSampler", 40, workers), -1, tmp_path, max_steps=13)
    with pytest.warns(UserWarning, match="not restoring the loader"):
        seen = fit(loader_of("DistributedSampler", 40, workers), 4, resume=tmp_path / "epoch-step=13.ckpt")
    assert seen == samplers.unbroken("Sampler", 40, 4)[20:]


@pytest.mark.parametrize(
    ("limits", "stops"),
    [
        ({"epochs": -1, "max_steps": 12}, "batch3 batch4 batch6 batch7 epoch9 batch10 batch11"),
        ({"epochs": 4}, "batch1 epoch3 batch4 validation6 batch8 batch9"),
    ],
)
@pytest.mark.parametrize("workers", [0, 2])
def test_a_run_that_is_resumed_again_and_again(tmp_path, workers, limits, stops):
    expected, saved, step = [batch for _, batch in samplers.unbroken("Sampler", 12, 4)], None, 0
    for stop in [*stops.split(), "batch12"]:
        seen = fit(loader_of("DistributedSampler", 12, workers), folder=tmp_path / stop, resume=saved, **limits)
        assert [batch for _, batch in seen] == expected[step:], saved
        moment, step = stop.rstrip(string.digits), int(stop.lstrip(string.ascii_letters))
        saved = tmp_path / stop / f"{moment}-step={step}.ckpt"


def test_where_lightning_loses_its_place_that_is_warned_of(tmp_path):
    """After a resume from an epoch's last batch, it takes every later checkpoint for the end of an epoch."""
    loader = functools.partial(loader_of, "DistributedSampler", 12, 0)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*miscounted")
        fit(loader(), 2, tmp_path / "first")
        fit(loader(), 2, tmp_path / "second", tmp_path / "first/batch-step=3.ckpt")
        fit(loader(), 3, resume=tmp_path / "second/epoch-step=6.ckpt")
        seen = fit(loader(), -1, resume=tmp_path / "second/batch-step=4.ckpt", max_steps=9)
    assert [batch for _, batch in seen] == [batch for _, batch in samplers.unbroken("Sampler", 12, 3)[4:]]
    with pytest.warns(UserWarning, match=r"Resume with Trainer\(max_steps"):
        fit(loader(), 2, resume=tmp_path / "second/batch-step=4.ckpt")


def test_a_second_trainer_starts_from_its_own_epoch():
    loader = loader_of("DistributedSampler", 12, 2)
    assert fit(loader, 2) == fit(loader, 2) == samplers.unbroken("Sampler", 12, 2)


def test_a_plain_loaders_workers_start_on_the_resumed_epoch(tmp_path):
    plain = functools.partial(loader_of, "DistributedSampler", 40, 2, is_stateful=False)
    expected = fit(plain(), 3, tmp_path)
    assert fit(plain(), 3, resume=tmp_path / "epoch-step=10.ckpt") == expected[10:]


def test_a_short_len_that_lightning_would_keep_is_warned_of():
    loader = loader_of("Sampler", 40, 0, is_stateful=False)
    loader.sampler.load_state_dict(loader.sampler.state_dict() | {"position": "12"})
    with pytest.warns(UserWarning, match="cut every later epoch short. Use tensorgen.torch.DistributedSampler"):
        fit(loader, 1)


def test_an_old_lightning_trains_but_does_not_resume(tmp_path, monkeypatch):
    import lightning

    monkeypatch.setattr(lightning, "__version__", "2.4.0")
    assert fit(loader_of("DistributedSampler", 12, 0), 1, tmp_path) == samplers.unbroken("Sampler", 12, 1)
    with pytest.raises(Unsupported, match=r"lightning 2\.4\.0 resumes.*lightning 2\.5 or later"):
        fit(loader_of("DistributedSampler", 12, 0), 2, resume=tmp_path / "batch-step=1.ckpt")


MADE_BEFORE_THE_RANKS = """
import atexit, json, sys, lightning, torch
from tests.training import samplers

KINDS = "WeightedSampler", "MixtureSampler"

@atexit.register
def stop_gloo():  # whose threads abort the process if they need the GIL while Python shuts down
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), {kind: [] for kind in KINDS}

    def training_step(self, batches):
        for kind, batch in batches.items():
            self.seen[kind].append([self.current_epoch, batch.tolist()])
        return self.weight.sum()

    def on_train_end(self):
        with open(f"{self.global_rank}.json", "w") as file:
            json.dump(self.seen, file)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

if __name__ == "__main__":
    made = {kind: samplers.make(kind, 40, None, None) for kind in KINDS}
    loaders = {kind: torch.utils.data.DataLoader(range(99), 4, sampler=each) for kind, each in made.items()}
    if sys.argv[1] != "ddp":  # whose second process already knows that it is not alone
        assert len(loaders["WeightedSampler"]) == 10
    options = {"accelerator": "cpu", "devices": 2, "strategy": sys.argv[1], "max_epochs": 2, "barebones": True}
    lightning.Trainer(**options).fit(Model(), loaders)
"""


@pytest.mark.parametrize("strategy", ["ddp_fork", "ddp_spawn", "ddp"])
def test_a_weighted_sampler_that_was_made_before_the_ranks_finds_them(tmp_path, strategy):
    (tmp_path / "train.py").write_text(MADE_BEFORE_THE_RANKS)
    env = LOOPBACK | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    run(sys.executable, "train.py", strategy, cwd=tmp_path, env=env)
    for rank in range(2):
        seen = json.loads((tmp_path / f"{rank}.json").read_text())
        for kind in "WeightedSampler", "MixtureSampler":
            assert list(map(tuple, seen[kind])) == samplers.unbroken(kind, 40, 2, rank, 2)


def with_ddp(folder):
    for kind, workers in itertools.product(["DistributedSampler", "Sampler"], [0, 2]):
        options = {"use_distributed_sampler": False} if kind == "Sampler" else {}
        check_every_stop(folder / f"{kind}{workers}", kind, workers, **options)
    assert fit(loader_of("WeightedSampler", 40, 0), 1) == samplers.unbroken("WeightedSampler", 40, 1, *place())
    with pytest.warns(UserWarning, match="only a part of its 1/2 of the data. Use tensorgen.torch.DistributedSampler"):
        fit(loader_of("Sampler", 40, 0), 1)


def test_so_it_does_with_ddp_on_two_ranks(tmp_path):
    on_ranks(2, with_ddp, tmp_path)


@pytest.mark.parametrize("kind", ["Sampler", "DistributedSampler"])
def test_fabrics_count_of_passes_does_not_undo_a_restore(kind):
    from lightning.fabric import Fabric

    loader = loader_of(kind, 40, 0, is_stateful=False)
    loader.sampler.load_state_dict(loader.sampler.state_dict() | {"epoch": "1", "position": "12"})
    loader = Fabric(accelerator="cpu", devices=1).setup_dataloaders(loader)
    assert [(epoch, batch.tolist()) for epoch in (1, 2) for batch in loader] == samplers.unbroken(kind, 40, 3)[13:]
