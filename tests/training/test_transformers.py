"""Samplers inside `transformers.Trainer`, which resumes by skipping batches."""

import json

import pytest

from tensorgen import InvalidArgument, Unsupported
from tests.training import samplers
from tests.training.ranks import on_ranks, place

pytestmark = [pytest.mark.trainers, pytest.mark.filterwarnings("ignore")]

EPOCHS = 3


def trainer_of(folder, overrides=None, **arguments):
    """One whose model records its batches in `seen`, and which saves after every step."""
    import torch
    import transformers

    class Recorder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

        def forward(self, index):
            self.seen.append(index.tolist())
            return {"loss": self.weight.sum()}

    defaults = {"per_device_train_batch_size": 4, "num_train_epochs": EPOCHS, "save_steps": 1, "use_cpu": True}
    defaults["save_only_model"] = True  # transformers 4 cannot load an optimizer on several CPU ranks
    settings = transformers.TrainingArguments(str(folder), report_to=[], disable_tqdm=True, **defaults | arguments)
    kind = type("Trainer", (transformers.Trainer,), overrides or {})
    return kind(Recorder(), settings, train_dataset=[{"index": index} for index in range(99)])


def adapted(folder, sampler, **arguments):
    from tensorgen.torch import use_sampler

    trainer = trainer_of(folder, **arguments)
    use_sampler(trainer, sampler)
    return trainer


def overridden(folder, sampler, **arguments):
    return trainer_of(folder, {"_get_train_sampler": lambda *_: sampler}, **arguments)


def train(trainer, checkpoint=None):
    trainer.train(checkpoint and str(checkpoint))
    trainer.accelerator.wait_for_everyone()
    return trainer.model.seen


def check_every_stop(folder, make, kind, accumulation=1, ranks=(0, 1), **arguments):
    """An epoch has three batches for each rank, so that two to a step leave one over."""
    rank, world = place()
    n, steps_each = 12 * world, -(-3 // accumulation)
    expected = [batch for epoch in range(EPOCHS) for batch in samplers.batches(kind, n, epoch)[rank::world]]
    arguments["gradient_accumulation_steps"] = accumulation
    assert train(make(folder, samplers.make(kind, n, *ranks), **arguments)) == expected
    for step in range(1, EPOCHS * steps_each):
        trainer = make(folder / "resumed", samplers.make(kind, n, *ranks), save_strategy="no", **arguments)
        done = 3 * (step // steps_each) + accumulation * (step % steps_each)
        assert train(trainer, folder / f"checkpoint-{step}") == expected[done:], step


@pytest.mark.parametrize("make", [adapted, overridden])
@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("Sampler", {}),
        ("DistributedSampler", {"accumulation": 2}),
        ("sharded", {}),
        ("MixtureSampler", {"dataloader_num_workers": 2}),
        ("WeightedSampler", {"accumulation": 2, "restore_callback_states_from_checkpoint": True}),
    ],
)
def test_a_run_stopped_at_any_step_goes_on_as_an_unbroken_one(tmp_path, make, kind, arguments):
    check_every_stop(tmp_path, make, kind, **arguments)


def with_two_processes(folder):
    for make in adapted, overridden:
        check_every_stop(folder / make.__name__, make, "DistributedSampler")
        check_every_stop(folder / f"{make.__name__}2", make, "MixtureSampler", 2, dataloader_num_workers=1)
        check_every_stop(folder / f"{make.__name__}3", make, "WeightedSampler", ranks=(None, None))
    check_every_stop(folder / "given", adapted, "DistributedSampler", 2, ranks=place())


def test_so_it_does_on_two_ranks_and_then_on_one(tmp_path):
    on_ranks(2, with_two_processes, tmp_path)
    checkpoint = tmp_path / "adapted/checkpoint-4"
    trainer = adapted(tmp_path / "one", samplers.make("DistributedSampler", 24), gradient_accumulation_steps=2)
    assert train(trainer, checkpoint) == [batch for _, batch in samplers.unbroken("Sampler", 24, EPOCHS)][8:]
    with pytest.raises(InvalidArgument, match=r"samples_per_step=8: expected 4.*gradient_accumulation_steps"):
        train(adapted(tmp_path / "one", samplers.make("DistributedSampler", 24)), checkpoint)


def test_a_checkpoint_is_refused_by_another_sampler_unless_the_epoch_restarts(tmp_path):
    train(adapted(tmp_path, samplers.make("MixtureSampler", 12)))
    checkpoint = tmp_path / "checkpoint-4"
    saved = json.loads((checkpoint / "trainer_state.json").read_text())["stateful_callbacks"]["tensorgen.use_sampler"]
    assert saved == {
        "kind": "tensorgen.use_sampler",
        "version": 1,
        "sampler": "tensorgen.MixtureSampler",
        "n": "12",
        "seed": "7",
        "weights": samplers.make("MixtureSampler", 12).state_dict()["weights"],
        "samples_per_step": 4,
    }
    for kind, n, field in ("MixtureSampler", 18, "state.n"), ("DistributedSampler", 12, "state.sampler"):
        with pytest.raises(InvalidArgument, match=f"would skip or repeat samples.*{field}"):
            train(adapted(tmp_path / "other", samplers.make(kind, n)), checkpoint)
    restarted = adapted(tmp_path / "other", samplers.make("Sampler", 12), ignore_data_skip=True)
    assert train(restarted, checkpoint)[:3] == samplers.batches("Sampler", 12, 1)


@pytest.mark.parametrize(("step", "n"), [(2, 12), (2, 30), (4, 12), (4, 20)])
def test_a_mixture_may_change_from_the_checkpoints_position_on(tmp_path, step, n):
    from tensorgen.torch import MixtureSampler

    def resumed(position):
        schedule = {0: [*samplers.WEIGHTS, 0], position: [1, 1, 5]}
        arguments = [*samplers.SIZES, 70], schedule
        trainer = adapted(tmp_path / "new", MixtureSampler(*arguments, n, seed=samplers.SEED), save_strategy="no")
        seen = [index for batch in train(trainer, tmp_path / f"checkpoint-{step}") for index in batch]
        return seen, samplers.LOCAL.mixture(EPOCHS * n, *arguments, seed=samplers.SEED).tolist()

    train(adapted(tmp_path, samplers.make("MixtureSampler", 12)))
    seen, whole = resumed(4 * step)
    assert seen == whole[4 * step :]
    with pytest.raises(InvalidArgument, match=f"would skip or repeat samples.*at position {4 * step - 1} in the state"):
        resumed(4 * step - 1)


def test_a_checkpoint_from_without_the_adapter_resumes_and_the_last_sampler_given_counts(tmp_path):
    from tensorgen.torch import use_sampler

    expected = train(overridden(tmp_path, samplers.make("Sampler", 12)))
    trainer = adapted(tmp_path / "resumed", samplers.make("WeightedSampler", 16))
    use_sampler(trainer, samplers.make("Sampler", 12))
    assert train(trainer, tmp_path / "checkpoint-4") == expected[4:]


def test_a_trainer_that_would_ignore_the_sampler_is_refused(tmp_path):
    from torch.utils.data import ChainDataset, DataLoader

    from tensorgen.torch import use_sampler

    sampler = samplers.make("Sampler", 12)
    trainer = trainer_of(tmp_path, {"get_train_dataloader": lambda self: DataLoader(self.train_dataset, 4)})
    use_sampler(trainer, sampler)
    with pytest.raises(Unsupported, match="get_train_dataloader does not use the sampler"):
        trainer.train()
    for arguments, field in ((sampler, sampler), "trainer="), ((trainer, range(9)), "sampler="):
        with pytest.raises(InvalidArgument, match=field):
            use_sampler(*arguments)
    trainer.train_dataset = ChainDataset([])
    with pytest.raises(Unsupported, match="train_dataset="):
        use_sampler(trainer, sampler)
