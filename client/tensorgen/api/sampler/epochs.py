"""Where a sampler's next pass begins, from what its user, its loader and its trainer say, in whatever order."""

from __future__ import annotations

import abc
from typing import ClassVar, NamedTuple

from tensorgen.api.sampler import trainers
from tensorgen.api.sampler.passes import Progress
from tensorgen.values.arguments import ScalarLike, as_whole


class _Restored(NamedTuple):
    epoch: int
    was_told: bool


class Epochs(abc.ABC):
    """The part of a sampler that keeps the epoch and the place in it."""

    _has_constant_len: ClassVar[bool] = True
    """If so it behaves as torch's samplers do, and `iter` also fixes a pass's epoch."""

    _advances_itself: ClassVar[bool] = False
    """Whether the pass after a complete one takes the next epoch, unless `set_epoch` is called in between."""

    n: int
    epoch = 0
    _start = 0  # a position that was restored by hand
    _is_resuming = False  # whether no pass has begun since then
    _progress: Progress | None = None  # of the latest pass, until the epoch is set
    _is_told = False  # whether the user has named the epoch for the coming pass
    _previous: Progress | None = None  # the pass that the next one follows, until `set_epoch` is called

    # For accelerate and Fabric:
    _count = 0  # of passes, as last given
    _has_count = False  # whether it has been given yet. A stateful loader's workers begin a pass before that.
    _is_told_anew = False  # whether the user has named the epoch since
    _restored: _Restored | None = None  # what a loader has restored since

    # For Lightning:
    _foreseen: trainers.LightningStart | None = None  # until it names an epoch
    _batches: int | None = None  # its count when it last did, once it has restored a loader

    @abc.abstractmethod
    def _is_complete(self, progress: Progress) -> bool:
        """Whether all of a pass has been drawn."""

    @abc.abstractmethod
    def _end(self, start: int) -> int:
        """The position at which all ranks' passes from `start` end."""

    def set_epoch(self, epoch: ScalarLike) -> None:
        """Picks the epoch's order. Naming the epoch that was just restored keeps the restored position."""
        named = as_whole("epoch", epoch)
        if trainers.is_count_of_passes(named):
            self._choose(self._epoch_for_count(named))
        else:
            self._is_told = self._is_told_anew = True
            batches = trainers.lightning_batches()
            self._choose(named if batches is None else self._epoch_for_lightning(named, batches))

    def _choose(self, epoch: int | None) -> None:
        """Sets the next pass's epoch. None leaves it as it is."""
        self._restored = self._previous = None
        if epoch is not None and not (self._is_resuming and epoch == self.epoch):
            self._go_to(epoch)

    def _epoch_for_count(self, count: int) -> int:
        """The user's word holds. Without it, a trainer's count of passes moves the epoch on from wherever it is."""
        passes, self._count = count - self._count, count
        advances, self._has_count = self._advances_itself and self._has_count, True
        self._is_told, self._is_told_anew = self._is_told_anew, False
        if self._is_told:
            return self.epoch
        last = self._progress
        if last is not None and (last.start or advances) and self._is_complete(last):
            passes = max(passes, 1)  # accelerate does not count a pass that had no batch left, or was not exhausted
        return max(self.epoch + passes, 0)

    def _epoch_for_lightning(self, named: int, batches: int) -> int | None:
        """None if the pass for it is already under way. After a restore, only an epoch that was trained counts."""
        foreseen, self._foreseen = self._foreseen, None
        if self._batches is None:
            return None if foreseen and foreseen.epoch == named else named
        has_trained, self._batches = batches != self._batches, batches
        return self.epoch + 1 if has_trained else None

    def _go_to(self, epoch: int, start: int = 0, is_resuming: bool = False) -> None:
        self.epoch, self._start, self._is_resuming, self._progress = epoch, start, is_resuming, None

    def _restore_by_hand(self, epoch: int, start: int) -> None:
        self._go_to(epoch, start, is_resuming=True)
        self._previous = Progress(epoch, start) if start >= self._end(start) else None
        self._is_told = self._is_told_anew = True

    def _before_iter(self) -> None:
        trainers.check_can_fast_forward()
        if not self._is_told:
            trainers.warn_if_epoch_is_unsaved()
        start = trainers.lightning_start()
        if start is not None and start != self._foreseen and not (start.is_reload and self._batches is not None):
            self.set_epoch(start.epoch)
            self._foreseen, self._batches = start, None
        count = trainers.count_behind_skipping()
        if count is not None and count != self._count:
            self._choose(self._epoch_for_count(count))
        if self._is_resuming:
            trainers.check_can_resume()
        if self._restored is not None and trainers.is_counting_passes():
            # The loader has dropped the pass that it restored: accelerate saves one as finished at its last batch.
            epoch, was_told = self._restored
            if not was_told:
                self._go_to(epoch + 1)
            elif self.epoch == epoch:
                self._go_to(epoch, self.n, is_resuming=True)
        elif self._advances_itself and start is None and self._previous and self._is_complete(self._previous):
            self._choose(self._previous.epoch + 1)

    def _next_place(self, epoch: int | None = None) -> tuple[int, int]:
        """Where a pass would begin now. Where `len` tells of a restored start, that holds until a pass has ended."""
        if epoch is not None and epoch != self.epoch:
            return epoch, 0
        is_used = self._progress is not None and (self._has_constant_len or self._is_complete(self._progress))
        return self.epoch, 0 if is_used else self._start

    def _begin_pass(self, epoch: int | None) -> Progress:
        progress = Progress(*self._next_place(epoch))
        if progress.epoch == self.epoch:
            self._go_to(progress.epoch, progress.start)
            self._progress, self._is_told = progress, self._is_told and trainers.is_counting_passes()
            self._previous = None if trainers.is_pass_to_be_dropped() else progress
        return progress

    def _resume_pass(self, epoch: int, start: int) -> Progress | None:
        """A loader's place, or None if training has since moved on to a later epoch."""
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
