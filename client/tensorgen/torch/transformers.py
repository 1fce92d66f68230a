"""Connects a sampler to `transformers.Trainer`. transformers is imported only when `use_sampler` is called."""

from __future__ import annotations

from typing import Any

import torch

from tensorgen.api.sampler.base import BaseSampler
from tensorgen.api.saved_state import check_agrees, check_state, read_decimal
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.errors import InvalidArgument, Unsupported

_VERSION = 1
_KEY = "tensorgen.use_sampler"
"""The adapter saves its state under this key, in the `stateful_callbacks` of a checkpoint's `trainer_state.json`."""


def use_sampler(trainer: Any, sampler: BaseSampler) -> None:
    """Makes a `transformers.Trainer` train in a sampler's order, also after it resumes from a checkpoint.

    The trainer sets the epoch and divides the batches among the ranks. This function therefore sets the sampler to
    rank 0 of 1, whatever ranks it was created for.

    `trainer.train` raises InvalidArgument when it resumes if the sampler or the number of samples in a step has
    changed. A mixture may change from the checkpoint's position on. `trainer.train` raises Unsupported if the trainer's
    `get_train_dataloader` is overridden and ignores the sampler.

    Args:
        trainer: A `transformers.Trainer` whose `train_dataset` can be indexed.
        sampler: Any of tensorgen's samplers.

    Raises:
        InvalidArgument: `trainer` or `sampler` has the wrong type.
        Unsupported: The trainer's `train_dataset` is an `IterableDataset`.

    Example:
        >>> import tempfile, torch, transformers
        >>> from tensorgen.torch import DistributedSampler, use_sampler
        >>> dataset = [{"input": float(number)} for number in range(8)]
        >>> sampler = DistributedSampler(dataset, num_replicas=1, rank=0, seed=7)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     settings = transformers.TrainingArguments(folder, use_cpu=True, report_to=[])
        ...     trainer = transformers.Trainer(torch.nn.Linear(1, 1), settings, train_dataset=dataset)
        ...     use_sampler(trainer, sampler)
        ...     batch = next(iter(trainer.get_train_dataloader()))
        >>> batch["input"].tolist() == list(sampler)
        True
    """
    import transformers

    if not isinstance(trainer, transformers.Trainer):
        raise InvalidArgument.about("trainer", type(trainer), "a transformers.Trainer")
    if not isinstance(sampler, BaseSampler):
        raise InvalidArgument.about("sampler", type(sampler), "one of tensorgen's samplers")
    if isinstance(trainer.train_dataset, torch.utils.data.IterableDataset):
        raise Unsupported.about("train_dataset", type(trainer.train_dataset), "one that a sampler can index")

    class UseSampler(_Adapter, transformers.TrainerCallback):  # type: ignore[misc]
        pass

    for earlier in [each for each in trainer.callback_handler.callbacks if isinstance(each, _Adapter)]:
        trainer.remove_callback(earlier)
    sampler._set_ranks(0, 1)
    adapter = UseSampler(trainer, sampler)
    trainer._get_train_sampler = adapter.get_sampler  # The trainer has no public way to take a sampler.
    trainer.add_callback(adapter)


class _Adapter:
    """Gives the trainer its sampler. As a trainer callback, it also checks a resumed run and sets the first epoch."""

    def __init__(self, trainer: Any, sampler: BaseSampler) -> None:
        self._trainer = trainer
        self._sampler = sampler
        self._is_used = False

    def get_sampler(self, train_dataset: object = None) -> BaseSampler:
        self._is_used = True
        return self._sampler

    def on_train_begin(self, args: Any, state: Any, control: Any, train_dataloader: Any, **_: Any) -> None:
        if not self._is_used:
            raise Unsupported("this trainer's get_train_dataloader does not use the sampler that use_sampler gave it")
        sampler = self._sampler
        per_step = self._trainer.get_total_train_batch_size(args)
        steps_per_epoch = max(ceil_div(len(train_dataloader), args.gradient_accumulation_steps), 1)
        epoch, steps = divmod(state.global_step, steps_per_epoch)
        # The trainer finds its position from the number of steps, so each must take as many samples as before.
        facts = {"sampler": sampler._kind, "samples_per_step": per_step}
        if _KEY in state.stateful_callbacks and not args.ignore_data_skip:
            self._check_resumable(state.stateful_callbacks[_KEY], facts, epoch * sampler.n + steps * per_step)
        state.stateful_callbacks[_KEY] = {"kind": _KEY, "version": _VERSION, **facts, **sampler._identity()}
        sampler.set_epoch(int(state.epoch or 0) if args.ignore_data_skip else epoch)

    def _check_resumable(self, saved: Any, facts: dict[str, Any], position: int) -> None:
        """Raises InvalidArgument if continuing the saved run at `position` would skip or repeat samples."""
        sampler = self._sampler
        saved = dict.fromkeys([*facts, *sampler._identity()]) | dict(check_state(saved, _KEY, _VERSION, ()))
        try:
            check_agrees(saved, facts, "run")
            lengths = read_decimal(saved, "n"), sampler.n
            if position >= min(lengths) and any(n % facts["samples_per_step"] for n in lengths):
                check_agrees(saved, {"n": str(sampler.n)}, "run")  # The last step of each epoch is short.
            sampler._follow(saved, position)
        except InvalidArgument as error:
            raise InvalidArgument(
                f"resuming this checkpoint would skip or repeat samples, since it has {error}. Use the same sampler, "
                "and keep the samples in a step with gradient_accumulation_steps; or set ignore_data_skip=True to "
                "restart the epoch",
                field=error.field,
            ) from None
