"""What all samplers share: ranks that take turns along an epoch's order, epochs, and saved places."""

from __future__ import annotations

import abc
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

from tensorgen.api.blocking import BaseClient
from tensorgen.api.sampler import trainers
from tensorgen.api.sampler.passes import Pass, Progress
from tensorgen.api.saved_state import check_state, read_decimal
from tensorgen.values.arguments import Array, ScalarLike, as_flag, as_whole
from tensorgen.values.errors import InvalidArgument

_VERSION = 1


def as_client(value: object) -> BaseClient:
    """Checks that the value is a blocking client."""
    if not isinstance(value, BaseClient):
        raise InvalidArgument.about("client", type(value), "a Client or a LocalClient")
    return value


class _Restored(NamedTuple):
    epoch: int
    was_told: bool


class BaseSampler(abc.ABC):
    """An epoch is `n` positions, of which rank r reads r, r + world_size, and so on. A subclass gives their indices."""

    _kind: ClassVar[str]
    _has_constant_len: ClassVar[bool] = True
    """If so it behaves as torch's samplers do, and `iter` also fixes a pass's epoch."""

    epoch = 0
    pad = True
    _start = 0  # a position that was restored by hand
    _is_resuming = False  # whether no pass has begun since then
    _progress: Progress | None = None  # of the latest pass, until the epoch is set
    _is_told = False  # whether the user has named the epoch for the coming pass
    _is_told_anew = False  # whether that was since a trainer last gave its count of passes
    _count = 0
    _foreseen: int | None = None  # the epoch that Lightning is about to name
    _for_next_iter: tuple[int, int] | None = None  # the place that a loader is restoring
    _restored: _Restored | None = None  # what a loader has restored since the epoch was set

    def _set_shares(self, n: object, rank: object, world_size: object, drop_last: object, pad: object = True) -> None:
        self.n = as_whole("n", n)
        self.world_size = as_whole("world_size", world_size, 1)
        self.rank = as_whole("rank", rank, 0, self.world_size - 1)
        self.drop_last, self.pad = as_flag("drop_last", drop_last), as_flag("pad", pad)

    @abc.abstractmethod
    def _indices(self, epoch: int, positions: range) -> Array:
        """The indices at some of an epoch's positions."""

    @abc.abstractmethod
    def _identity(self) -> dict[str, str]:
        """What a saved state must agree on."""

    def _block_sizes(self) -> tuple[int, int]:
        """Indices in a pass's first fetch, and in later ones."""
        return 2**12, 2**16

    def set_epoch(self, epoch: ScalarLike) -> None:
        """Picks the epoch's order. Naming the epoch that was just restored keeps the restored position."""
        epoch, foreseen, self._foreseen = as_whole("epoch", epoch), self._foreseen, None
        if epoch == foreseen:
            return
        if trainers.is_counting_passes():
            epoch = self._epoch_for_count(epoch)
        else:
            self._is_told = self._is_told_anew = True
        self._restored = None
        if not (self._is_resuming and epoch == self.epoch):
            self._go_to(epoch)

    def _epoch_for_count(self, count: int) -> int:
        """The user's word holds. Without it, a trainer's count of passes moves the epoch on from wherever it is."""
        passes, self._count = count - self._count, count
        self._is_told, self._is_told_anew = self._is_told_anew, False
        if self._is_told:
            return self.epoch
        if self._progress is not None and self._progress.start and self._is_complete(self._progress):
            passes = max(passes, 1)  # accelerate does not count a pass that had no batch left
        return max(self.epoch + passes, 0)

    def _go_to(self, epoch: int, start: int = 0, is_resuming: bool = False) -> None:
        self.epoch, self._start, self._is_resuming, self._progress = epoch, start, is_resuming, None

    def __len__(self) -> int:
        """How many indices a pass gives this rank."""
        start = 0 if self._has_constant_len else self._next_place()[1]
        if start:
            trainers.warn_if_len_is_kept()
        return len(self._share(start))

    def __iter__(self) -> Iterator[int]:
        trainers.warn_if_sharded_again(self.world_size)
        if not self._is_told:
            trainers.warn_if_epoch_is_unsaved()
        first_epoch = trainers.lightnings_first_epoch()
        if first_epoch not in (None, self._foreseen):
            self.set_epoch(first_epoch)
            self._foreseen = first_epoch
        if self._restored is not None and trainers.is_counting_passes():
            self._pass_the_end(*self._restored)
        is_fixed = self._has_constant_len and not trainers.is_loader_starting()
        place, self._for_next_iter, started = self._for_next_iter, None, Pass(self, self.epoch if is_fixed else None)
        if place is not None:
            started.resume(*place)
        return started

    def _pass_the_end(self, epoch: int, was_told: bool) -> None:
        """The loader has dropped the pass that it restored: accelerate saves one as finished at its last batch."""
        if not was_told:
            self._go_to(epoch + 1)
        elif self.epoch == epoch:
            self._go_to(epoch, self.n, is_resuming=True)

    def state_dict(self, consumed: ScalarLike | None = None) -> dict[str, Any]:
        """The place in the epoch, ready for `json.dumps`, and the same on ranks that have consumed equally many.

        `consumed` is how many indices this rank has really used since the pass began, or since it was resumed. It
        defaults to how many were drawn, which is more if a loader prefetches.
        """
        progress = self._progress or Progress(*self._next_place())
        if consumed is None:
            return self._state_of(progress, progress.drawn)
        used = as_whole("consumed", consumed, 0, len(self._share(progress.start)))
        if used > progress.drawn:
            warnings.warn(
                f"consumed={used}, but this rank has drawn only {progress.drawn} indices in this pass, so a resume "
                "would skip samples. Count this rank's samples alone, from 0 in each pass, and from 0 after a restore.",
                stacklevel=2,
            )
        return self._state_of(progress, used)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a saved place. The rank and world size may differ from the saver's."""
        place = self._place_in(state)
        if trainers.is_loader_restoring():
            self._for_next_iter, self._restored = place, None
        else:
            self._go_to(*place, is_resuming=True)
            self._is_told = self._is_told_anew = True
            self._foreseen = None

    def _state_of(self, progress: Progress, used: int) -> dict[str, Any]:
        position = min(self.n, progress.start + used * self.world_size)
        place = {"epoch": str(progress.epoch), "position": str(position)}
        return {"kind": self._kind, "version": _VERSION, **self._identity(), **place}

    def _place_in(self, state: object) -> tuple[int, int]:
        identity = self._identity()
        state = check_state(state, self._kind, _VERSION, (*identity, "epoch", "position"))
        for key, own in identity.items():
            if state[key] != own:
                raise InvalidArgument.about(f"state.{key}", state[key], f"{own}, as this sampler has")
        epoch = as_whole("state.epoch", read_decimal(state, "epoch"))
        return epoch, as_whole("state.position", read_decimal(state, "position"), 0, self.n)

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
        return progress

    def _resume_pass(self, epoch: int, start: int) -> Progress | None:
        """A loader's place, or None if the user has since moved on to a later epoch."""
        if self._is_told and self.epoch > epoch:
            return None
        self._restored = _Restored(epoch, self._is_told)
        self._go_to(self.epoch if self._is_told else epoch)
        self._progress = Progress(epoch, start)
        return self._progress

    def _is_complete(self, progress: Progress) -> bool:
        return progress.drawn >= len(self._share(progress.start))

    def _share(self, start: int) -> range:
        """This rank's positions from `start` on. One that is past the end is padding."""
        spare = (self.n - start) % self.world_size
        end = self.n - spare if self.drop_last else self.n + (-spare % self.world_size) * self.pad
        return range(start + self.rank, end, self.world_size)

    def _block(self, epoch: int, positions: range) -> Array:
        """The indices at the first of these positions: at all, unless they end in padding."""
        if positions[0] >= self.n:
            return self._indices(epoch, range(positions[0] % self.n, self.n)[:1])
        return self._indices(epoch, positions if positions[-1] < self.n else positions[:-1])
