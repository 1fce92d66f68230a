"""Connects a sampler to `transformers.Trainer`. transformers is imported only when that is asked for."""

from __future__ import annotations

from typing import Any

import torch

from tensorgen.api.sampler.base import BaseSampler
from tensorgen.api.saved_state import check_agrees, check_state, read_decimal
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.errors import InvalidArgument, Unsupported

_KEY, _VERSION = "tensorgen.use_sampler", 1
"""The name and format of what a checkpoint's `trainer_state.json` gets among its `stateful_callbacks`."""


def use_sampler(trainer: Any, sampler: BaseSampler) -> None:
    """Makes a `transformers.Trainer` train in a sampler's order, and resume in it.

    The trainer sets the epoch and shares out the batches. The sampler is therefore set to rank 0 of 1, whatever
    ranks it was made for. A resume is refused if the sampler, or the number of samples in a step, has changed. A
    mixture may change from the checkpoint's position on.

    Args:
        trainer: A `transformers.Trainer` whose `train_dataset` can be indexed.
        sampler: Any of tensorgen's samplers.

    Example:
        >>> use_sampler(trainer, MixtureSampler(corpus, [0.9, 0.1], num_samples=10**6))
        >>> trainer.train(resume_from_checkpoint=True)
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
    trainer._get_train_sampler = adapter.get_sampler  # the trainer has no public way to take a sampler
    trainer.add_callback(adapter)


class _Adapter:
    """The trainer's source of the sampler, and its callback."""

    def __init__(self, trainer: Any, sampler: BaseSampler) -> None:
        self._trainer, self._sampler = trainer, sampler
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
        sampler = self._sampler
        saved = dict.fromkeys([*facts, *sampler._identity()]) | dict(check_state(saved, _KEY, _VERSION, ()))
        try:
            check_agrees(saved, facts, "run")
            lengths = read_decimal(saved, "n"), sampler.n
            if position >= min(lengths) and any(n % facts["samples_per_step"] for n in lengths):
                check_agrees(saved, {"n": str(sampler.n)}, "run")  # since the last step of each epoch is short
            sampler._follow(saved, position)
        except InvalidArgument as error:
            raise InvalidArgument(
                f"resuming this checkpoint would skip or repeat samples, since it has {error}. Use the same sampler, "
                "and keep the samples in a step with gradient_accumulation_steps; or set ignore_data_skip=True to "
                "restart the epoch",
                field=error.field,
            ) from None
