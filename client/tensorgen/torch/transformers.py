"""Connects a sampler to `transformers.Trainer`. transformers is imported only when that is asked for."""

from __future__ import annotations

from typing import Any

import torch

from tensorgen.api.sampler.base import BaseSampler
from tensorgen.api.saved_state import check_agrees, check_state
from tensorgen.values.errors import InvalidArgument, Unsupported

_KEY, _VERSION = "tensorgen.use_sampler", 1
"""The name and format of what a checkpoint's `trainer_state.json` gets among its `stateful_callbacks`."""


def use_sampler(trainer: Any, sampler: BaseSampler) -> None:
    """Makes a `transformers.Trainer` train in a sampler's order, and resume in it.

    The trainer sets the epoch and shares out the batches. The sampler is therefore set to rank 0 of 1, whatever
    ranks it was made for. A resume is refused if the sampler, or the number of samples in a step, has changed.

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

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not self._is_used:
            raise Unsupported("this trainer's get_train_dataloader does not use the sampler that use_sampler gave it")
        # The trainer finds its position from the number of steps, so each must take as many samples as before.
        facts = {
            "sampler": self._sampler._kind,
            **self._sampler._identity(),
            "samples_per_step": self._trainer.get_total_train_batch_size(args),
        }
        if _KEY in state.stateful_callbacks and not args.ignore_data_skip:
            _check_resumable(state.stateful_callbacks[_KEY], facts)
        state.stateful_callbacks[_KEY] = {"kind": _KEY, "version": _VERSION, **facts}
        self._sampler.set_epoch(int(state.epoch or 0))


def _check_resumable(saved: Any, facts: dict[str, Any]) -> None:
    check_state(saved, _KEY, _VERSION, ())
    try:
        check_agrees(dict.fromkeys(facts) | saved, facts, "run")
    except InvalidArgument as error:
        raise InvalidArgument(
            f"resuming this checkpoint would skip or repeat samples, since it has {error}. Use the same sampler, and "
            "keep the samples in a step with gradient_accumulation_steps; or set ignore_data_skip=True to restart "
            "the epoch",
            field=error.field,
        ) from None
