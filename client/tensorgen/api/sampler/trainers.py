"""Inspects the call stack to find out which trainer or loader is calling a sampler.

Lightning, accelerate and torchdata restore, wrap and restart samplers without telling them. A sampler that ignored this
would lose or repeat samples, and the stack is its only source of information. tests/training runs these functions
against the real packages, except for Lightning's older package names and accelerate's `split_batches` and
`dispatch_batches`.
"""

from __future__ import annotations

import inspect
import itertools
import warnings
from collections.abc import Mapping
from types import FrameType
from typing import Any, NamedTuple, TypeAlias

from tensorgen.values.errors import Unsupported
from tensorgen.values.versions import Version, as_text, version_of

MIN_VERSIONS = {"lightning": (2, 5), "pytorch_lightning": (2, 5), "accelerate": (1, 10)}
"""Older versions resume a loader at the wrong position."""
MIN_ACCELERATE_FOR_SHARDED_STATE = (1, 13)
"""On several ranks, older versions save a stateful loader's position too early."""

_Callers: TypeAlias = set[tuple[str, str]]
"""Pairs of a module's name and the name of a function in it."""

_FABRICS = "lightning.fabric", "lightning_fabric"
_LIGHTNINGS = "lightning.pytorch", "pytorch_lightning"
_ACCELERATE = "accelerate.data_loader"

_LOADER_RESTORING = {("torchdata.stateful_dataloader.sampler", "load_state_dict")} | {
    ("torchdata.stateful_dataloader.stateful_dataloader", name) for name in ("load_state_dict", "_restore_main_state")
}
_LOADER_STARTING = {("torchdata.stateful_dataloader.stateful_dataloader", name) for name in ("_get_iterator", "_reset")}
_LOADER_DRAWING = {("torchdata.stateful_dataloader.stateful_dataloader", "_next_index")}
_ACCELERATING = {(_ACCELERATE, "__iter__")}
_COUNTING = _ACCELERATING | {(f"{name}.wrappers", "__iter__") for name in _FABRICS}
_SETTING_UP = {(f"{name}.loops.fit_loop", "setup_data") for name in _LIGHTNINGS}
_NAMING = {(f"{name}.utilities.data", "_set_sampler_epoch") for name in _FABRICS}
_FORWARDING = _NAMING | {(_ACCELERATE, "set_epoch")}
_ADVANCING = {(f"{name}.loops.fit_loop", "on_advance_start") for name in _LIGHTNINGS}
_FETCHING = {(f"{name}.loops.fetchers", "__iter__") for name in _LIGHTNINGS}
_WRAPPING = {(f"{name}.utilities.distributed", "reset") for name in _FABRICS}
_SHARDING = {(_ACCELERATE, name) for name in ("_iter_with_split", "_iter_with_no_split", "_fetch_batches")}


def _find(callers: _Callers, below: FrameType | None = None) -> FrameType | None:
    """Returns the innermost frame of one of the callers. With `below`, the search starts at that frame's caller."""
    frame = inspect.currentframe() if below is None else below.f_back
    while frame is not None and (frame.f_globals.get("__name__"), frame.f_code.co_name) not in callers:
        frame = frame.f_back
    return frame


def _check_version(frame: FrameType, needed: Version = ()) -> None:
    """Raises Unsupported if the frame belongs to a trainer that is too old to resume a loader."""
    package = frame.f_globals["__name__"].partition(".")[0]
    needed = needed or MIN_VERSIONS[package]
    if version_of(package) < needed:
        raise Unsupported(
            f"{package} {as_text(version_of(package))} resumes this loader at the wrong place, so samples would be "
            f"skipped or repeated: upgrade to {package} {as_text(needed)} or later"
        )


def check_can_resume() -> None:
    """Raises Unsupported if a version of accelerate that is too old is continuing a restored pass."""
    if (frame := _find(_ACCELERATING)) is not None:
        _check_version(frame)


def check_lightning_can_resume() -> None:
    """Raises Unsupported if a version of Lightning that is too old is resuming.

    `len` calls this before `iter` does, because Lightning replaces an error from `iter` with its own.
    """
    if (frame := _find(_SETTING_UP)) is not None and frame.f_locals["self"].trainer.ckpt_path:
        _check_version(frame)


def check_can_fast_forward() -> None:
    """Raises Unsupported if a version of accelerate that is too old is resuming a stateful loader.

    Such a loader cannot reach its sampler's state, so it resumes by skipping the batches that it has yielded.
    """
    drawing = _find(_LOADER_DRAWING)
    counting = drawing and _find(_ACCELERATING)
    if drawing and counting and isinstance(getattr(drawing.f_locals["self"], "_sampler_iter", None), itertools.islice):
        _check_version(counting, MIN_ACCELERATE_FOR_SHARDED_STATE if _find(_SHARDING) else ())


def is_loader_restoring() -> bool:
    """Returns whether torchdata is restoring the sampler. It does so in `iter(loader)`, after `set_epoch`."""
    return _find(_LOADER_RESTORING) is not None


def is_loader_starting() -> bool:
    """Returns whether torchdata is creating an iterator. It may do so long before use, to have a state to save."""
    return _find(_LOADER_STARTING) is not None


def is_pass_to_be_dropped() -> bool:
    """Returns whether torchdata is restoring a finished pass, which it replaces after its workers have prefetched."""
    frame = _find(_LOADER_STARTING)
    state = frame and getattr(frame.f_locals["self"], "next_iter_state", None)
    return bool(state and state.get("_iterator_finished"))


def is_counting_passes() -> bool:
    """Returns whether accelerate or Fabric is iterating over the loader.

    Both call `set_epoch` with the number of passes that they have made, which is 0 again after a restart.
    """
    return _find(_COUNTING) is not None


def is_accelerate_calling() -> bool:
    """Returns whether a loader that accelerate has prepared is asking for the sampler's length or indices."""
    return _find(_ACCELERATING | {(_ACCELERATE, "__len__")}) is not None


def is_count_of_passes(epoch: int) -> bool:
    """Returns whether the argument of `set_epoch` is accelerate's or Fabric's count of passes, and not the user's."""
    frame = _find(_FORWARDING)
    if frame is None or frame.f_back is None:
        return False
    return _find(_COUNTING, below=frame) is frame.f_back and frame.f_locals["epoch"] == epoch


def count_behind_skipping() -> int | None:
    """Returns accelerate's count of passes if `skip_first_batches` made the loader.

    In accelerate 1.16, such a loader on several ranks does not pass `set_epoch` on to its sampler.
    """
    skipping = _find(_ACCELERATING)
    if skipping is None or type(skipping.f_locals["self"]).__name__ != "SkipBatchSampler":
        return None
    _check_version(skipping)
    loader = _find(_ACCELERATING, below=skipping)
    return None if loader is None else getattr(loader.f_locals["self"], "iteration", None)


class LightningStart(NamedTuple):
    """Describes the point from which Lightning is about to train."""

    epoch: int
    is_after_last_batch: bool
    batches: int
    """A count that grows with each batch trained."""
    is_reload: bool
    """Whether Lightning is replacing its loader in mid-run, for `reload_dataloaders_every_n_epochs`."""


def lightning_start() -> LightningStart | None:
    """Returns the point from which Lightning is about to train, or None unless Lightning is starting its loader.

    Lightning starts a loader and its workers before it calls `set_epoch`, so the epoch is read from its training loop.
    """
    frame = _find(_SETTING_UP)
    if frame is None:
        return None
    check_lightning_can_resume()
    if _find(_FETCHING) is None:
        return None
    loop = frame.f_locals["self"]
    epochs = loop.epoch_progress.current
    is_last = loop.trainer.is_last_batch
    is_reload = _find(_ADVANCING) is not None
    epoch = max(epochs.started, epochs.processed) if is_last and not is_reload else epochs.processed
    if loop.trainer.ckpt_path and loop.batch_idx >= 0 and not (loop.restarting or is_last or is_reload):
        warnings.warn(
            "This checkpoint is from mid-epoch, but Lightning has miscounted its epochs and is not restoring the "
            "loader, so samples will be skipped or repeated. Resume with Trainer(max_steps=...), not max_epochs.",
            stacklevel=4,
        )
    return LightningStart(epoch, is_last, loop.total_batch_idx, is_reload)


class LightningCheckpoint(NamedTuple):
    """Holds a sampler's state from the checkpoint that Lightning is resuming."""

    state: Mapping[str, Any]
    is_restored: bool
    """Whether Lightning will load the state. For a checkpoint at the end of an epoch, it only sets the next epoch."""
    reloads: bool
    """Whether Lightning asks for a new loader in later epochs, whose sampler would not have seen the state."""


def lightning_checkpoint(sampler: object, kind: str) -> LightningCheckpoint | None:
    """Returns a sampler's saved state, if Lightning is setting up its stateful loader to resume."""
    frame = _find(_SETTING_UP)
    loop = None if frame is None else frame.f_locals["self"]
    if loop is None or loop._combined_loader is None:
        return None
    loaders = [each for each in loop._combined_loader.flattened if hasattr(each, "load_state_dict")]
    for loader, saved in zip(loaders, loop._combined_loader_states_to_load, strict=False):
        samplers = (getattr(each, "sampler", None) for each in (loader, getattr(loader, "batch_sampler", None)))
        if any(each is sampler for each in samplers) and (state := _state_within(saved, kind)) is not None:
            return LightningCheckpoint(state, loop.restarting, bool(loop.trainer.reload_dataloaders_every_n_epochs))
    return None


def _state_within(saved: object, kind: str) -> Mapping[str, Any] | None:
    if not isinstance(saved, Mapping):
        return None
    if saved.get("kind") == kind:
        return saved
    return next(filter(None, (_state_within(each, kind) for each in saved.values())), None)


def lightning_batches() -> int | None:
    """Returns Lightning's count of trained batches, or None unless Lightning is calling `set_epoch`.

    The count shows whether an epoch was trained. Lightning's epoch does not: it also grows when `max_steps` ends a run.
    """
    frame = _find(_NAMING) and _find(_ADVANCING)
    return None if frame is None else int(frame.f_locals["self"].total_batch_idx)


def warn_if_len_is_kept() -> None:
    """Warns if Lightning is reading a `len` that holds only for the restored epoch."""
    if _find(_SETTING_UP) is not None:
        warnings.warn(
            "Lightning keeps this restored Sampler's short len, and will cut every later epoch short. "
            "Use tensorgen.torch.DistributedSampler, or leave the restoring to a StatefulDataLoader.",
            stacklevel=3,
        )


def warn_if_epoch_is_unsaved() -> None:
    """Warns if a prepared loader will not save the epoch. Call this for a pass whose epoch the user has not set.

    torchdata begins a pass while it draws a batch only if a wrapper without a state hides the sampler from it.
    """
    if _find(_LOADER_DRAWING) is not None and is_counting_passes():
        warnings.warn(
            "This prepared loader saves its step but not its sampler's epoch, so a resumed run would start from "
            "epoch 0's order. Call sampler.set_epoch(epoch) before each epoch.",
            stacklevel=3,
        )


def warn_if_sharded_again(world_size: int) -> None:
    """Warns if a trainer is about to divide the indices of this rank among the ranks again."""
    loss = f"each rank gets only a part of its 1/{world_size} of the data"
    if _find(_WRAPPING) is not None:
        warnings.warn(
            f"Lightning is sharding this sampler itself, so {loss if world_size > 1 else 'it cannot be resumed'}. "
            "Use tensorgen.torch.DistributedSampler, or pass use_distributed_sampler=False.",
            stacklevel=3,
        )
    elif world_size > 1 and _find(_SHARDING) is not None:
        warnings.warn(
            f"accelerate is sharding this sampler again, so {loss}. "
            "Make the sampler for rank 0 of 1 (num_replicas=1, rank=0), or do not prepare() its loader.",
            stacklevel=3,
        )
