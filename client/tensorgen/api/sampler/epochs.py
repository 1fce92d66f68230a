"""Decides at which epoch and position a sampler's next pass begins.

Three parties have a say, and they call in any order:

- The user calls `set_epoch` and `load_state_dict`.
- A stateful loader restores its own pass, after the user's `set_epoch`.
- A trainer calls `set_epoch` with a number that can be wrong after a restart. `trainers` identifies the caller.

Stored pickles hold the names of the attributes here, so those must not be renamed.
"""

from __future__ import annotations

import abc
from typing import ClassVar, NamedTuple

from tensorgen.api.sampler import trainers
from tensorgen.api.sampler.passes import Progress
from tensorgen.values.arguments import ScalarLike, as_whole


class _Restored(NamedTuple):
    """Records the epoch that a loader has restored, and whether the user had set an epoch before that."""

    epoch: int
    was_told: bool


class Epochs(abc.ABC):
    """Tracks a sampler's epoch and its position in that epoch."""

    _has_constant_len: ClassVar[bool] = True
    """Whether the sampler behaves as torch's do: `len` ignores a restored position, and `iter` fixes the epoch."""

    _advances_itself: ClassVar[bool] = False
    """Whether the pass after a complete one takes the next epoch, unless `set_epoch` is called in between."""

    n: int
    epoch = 0
    _start = 0  # The position that the user has restored.
    _is_resuming = False  # True from that restore until a pass begins.
    _progress: Progress | None = None  # The latest pass. Setting the epoch clears it.
    _is_told = False  # Whether the user has set the epoch of the next pass.
    _previous: Progress | None = None  # The pass that the next one follows. `set_epoch` clears it.

    # For accelerate and Fabric:
    _count = 0  # The count of passes that the trainer last gave.
    _has_count = False  # Whether it has given one. A stateful loader's workers begin a pass before it does.
    _is_told_anew = False  # Whether the user has set the epoch since the last count.
    _restored: _Restored | None = None  # What a loader has restored since the last count.

    # For Lightning:
    _foreseen: trainers.LightningStart | None = None  # The start that was read from its stack, until it sets an epoch.
    _batches: int | None = None  # Its count of batches when it last set an epoch. None unless it restored a loader.

    @abc.abstractmethod
    def _is_complete(self, progress: Progress) -> bool:
        """Returns whether every index of a pass has been drawn."""

    @abc.abstractmethod
    def _end(self, start: int) -> int:
        """Returns the position at which the passes of all ranks end, if they begin at `start`."""

    def set_epoch(self, epoch: ScalarLike) -> None:
        """Sets the epoch of the next pass. Each epoch has its own order.

        After `load_state_dict`, setting the restored epoch keeps the restored position. Any other epoch starts at 0.

        Args:
            epoch: The epoch, counted from 0. All ranks must use the same one.

        Raises:
            InvalidArgument: `epoch` is not an integer from 0 to 2**63 - 1.

        Example:
            >>> sampler = tensorgen.Sampler(client, 1000, seed=7)
            >>> sampler.set_epoch(3)
            >>> list(sampler) == client.randperm(1000, seed=7, stream=3).tolist()
            True
        """
        named = as_whole("epoch", epoch)
        if trainers.is_count_of_passes(named):
            self._choose(self._epoch_for_count(named))
        else:
            self._is_told = self._is_told_anew = True
            batches = trainers.lightning_batches()
            self._choose(named if batches is None else self._epoch_for_lightning(named, batches))

    def _choose(self, epoch: int | None) -> None:
        """Sets the epoch of the next pass. None keeps the current epoch."""
        self._restored = self._previous = None
        if epoch is not None and not (self._is_resuming and epoch == self.epoch):
            self._go_to(epoch)

    def _epoch_for_count(self, count: int) -> int:
        """Returns the epoch for accelerate's or Fabric's count of passes.

        An epoch that the user has set since the last count wins. Otherwise the epoch advances as far as the count did.
        """
        passes = count - self._count
        advances = self._advances_itself and self._has_count
        self._count = count
        self._has_count = True
        self._is_told = self._is_told_anew
        self._is_told_anew = False
        if self._is_told:
            return self.epoch
        last = self._progress
        if last is not None and (last.start or advances) and self._is_complete(last):
            passes = max(passes, 1)  # accelerate does not count a pass that had no batch left, or was not exhausted
        return max(self.epoch + passes, 0)

    def _epoch_for_lightning(self, named: int, batches: int) -> int | None:
        """Returns the epoch to use when Lightning sets `named`, or None if the pass for it has already begun.

        Lightning's number is unreliable after a restore. The epoch then advances only if a batch has been trained.
        """
        foreseen = self._foreseen
        self._foreseen = None
        if self._batches is None:
            return None if foreseen and foreseen.epoch == named else named
        has_trained = batches != self._batches
        self._batches = batches
        return self.epoch + 1 if has_trained else None

    def _go_to(self, epoch: int, start: int = 0, is_resuming: bool = False) -> None:
        self.epoch = epoch
        self._start = start
        self._is_resuming = is_resuming
        self._progress = None

    def _restore_for_user(self, epoch: int, start: int) -> None:
        """Restores a position for the user, as opposed to a loader."""
        self._go_to(epoch, start, is_resuming=True)
        self._previous = Progress(epoch, start) if start >= self._end(start) else None
        self._is_told = self._is_told_anew = True

    def _before_iter(self) -> None:
        """Checks the calling trainer, and applies any change of epoch that it makes without `set_epoch`."""
        trainers.check_can_fast_forward()
        if not self._is_told:
            trainers.warn_if_epoch_is_unsaved()
        start = trainers.lightning_start()
        if start is not None and start != self._foreseen and not (start.is_reload and self._batches is not None):
            self.set_epoch(start.epoch)
            self._foreseen = start
            self._batches = None
        count = trainers.count_behind_skipping()
        if count is not None and count != self._count:
            self._choose(self._epoch_for_count(count))
        if self._is_resuming:
            trainers.check_can_resume()
        if self._restored is not None and trainers.is_counting_passes():
            # accelerate saves a pass as finished at its last batch, so the loader has discarded the restored pass.
            epoch, was_told = self._restored
            if not was_told:
                self._go_to(epoch + 1)
            elif self.epoch == epoch:
                self._go_to(epoch, self.n, is_resuming=True)
        elif self._advances_itself and start is None and self._previous and self._is_complete(self._previous):
            self._choose(self._previous.epoch + 1)

    def _next_start(self, epoch: int | None = None) -> tuple[int, int]:
        """Returns the epoch and the position at which a pass would begin now.

        A restored position applies to one pass if `len` is constant. Otherwise it applies until a pass is complete.
        """
        if epoch is not None and epoch != self.epoch:
            return epoch, 0
        is_used = self._progress is not None and (self._has_constant_len or self._is_complete(self._progress))
        return self.epoch, 0 if is_used else self._start

    def _current_progress(self) -> Progress:
        """Returns the progress of the latest pass, or of the next one if none has begun."""
        return self._progress or Progress(*self._next_start())

    def _begin_pass(self, epoch: int | None) -> Progress:
        """Returns the progress of a new pass. The sampler tracks it only if it is in the current epoch."""
        progress = Progress(*self._next_start(epoch))
        if progress.epoch == self.epoch:
            self._go_to(progress.epoch, progress.start)
            self._progress = progress
            self._is_told = self._is_told and trainers.is_counting_passes()
            self._previous = None if trainers.is_pass_to_be_dropped() else progress
        return progress

    def _resume_pass(self, epoch: int, start: int) -> Progress | None:
        """Returns the progress of the pass that a loader restores, or None if a later epoch has been set."""
        trainers.check_can_resume()
        if (lightning := trainers.lightning_start()) is not None:
            self._go_to(epoch + lightning.is_after_last_batch)
            self._batches = lightning.batches
        if self._is_told and self.epoch > epoch:
            return None
        self._restored = _Restored(epoch, self._is_told)
        self._go_to(self.epoch if self._is_told else epoch)
        self._progress = self._previous = Progress(epoch, start)
        return self._progress
