"""What all samplers share: ranks that take turns along an epoch's order, and saved places."""

from __future__ import annotations

import abc
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from tensorgen.api.blocking import BaseClient
from tensorgen.api.pickling import HoldsClient
from tensorgen.api.sampler import trainers
from tensorgen.api.sampler.epochs import Epochs
from tensorgen.api.sampler.passes import Pass, Progress
from tensorgen.api.saved_state import check_agrees, check_state, read_decimal
from tensorgen.values.arguments import Array, ScalarLike, as_flag, as_whole
from tensorgen.values.errors import InvalidArgument


def as_client(value: object) -> BaseClient:
    """Checks that the value is a blocking client."""
    if not isinstance(value, BaseClient):
        raise InvalidArgument.about("client", type(value), "a Client or a LocalClient")
    return value


def read_place(state: Mapping[str, Any], n: int) -> tuple[int, int]:
    """Returns the epoch and the position of a state whose epochs have `n` positions."""
    epoch = as_whole("state.epoch", read_decimal(state, "epoch"))
    return epoch, as_whole("state.position", read_decimal(state, "position"), 0, n)


class BaseSampler(Epochs, HoldsClient):
    """An epoch is `n` positions, of which rank r reads r, r + world_size, and so on. A subclass gives their indices."""

    _kind: str
    _state_version: ClassVar[int] = 1
    _client: BaseClient
    pad = True
    _for_next_iter: tuple[int, int] | None = None  # the place that a loader is restoring

    def _set_size(self, n: object, drop_last: object, pad: object = True) -> None:
        self.n = as_whole("n", n)
        self.drop_last, self.pad = as_flag("drop_last", drop_last), as_flag("pad", pad)

    def _set_ranks(self, rank: object, world_size: object) -> None:
        self.world_size = as_whole("world_size", world_size, 1)
        self.rank = as_whole("rank", rank, 0, self.world_size - 1)

    @abc.abstractmethod
    def _indices(self, epoch: int, positions: range) -> Array:
        """The indices at some of an epoch's positions."""

    @abc.abstractmethod
    def _identity(self) -> dict[str, str]:
        """What a saved state must agree on."""

    def _block_sizes(self) -> tuple[int, int]:
        """Indices in a pass's first fetch, and in later ones."""
        return 2**14, max(2**17, self._numbers_in_recipe())

    def _numbers_in_recipe(self) -> int:
        """Returns how many weights and sizes each fetch carries. A block has at least as many indices."""
        return 0

    def __len__(self) -> int:
        """How many indices a pass gives this rank."""
        trainers.check_lightning_can_resume()
        start = 0 if self._has_constant_len else self._next_place()[1]
        if start:
            trainers.warn_if_len_is_kept()
        return len(self._share(start))

    def __iter__(self) -> Iterator[int]:
        trainers.warn_if_sharded_again(self.world_size)
        self._before_iter()
        is_fixed = self._has_constant_len and not trainers.is_loader_starting()
        place, self._for_next_iter, started = self._for_next_iter, None, Pass(self, self.epoch if is_fixed else None)
        if place is not None:
            started.resume(*place)
        return started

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
            self._restore_by_hand(*place)

    def _state_of(self, progress: Progress, used: int) -> dict[str, Any]:
        position = min(self.n, progress.start + used * self.world_size)
        place = {"epoch": str(progress.epoch), "position": str(position)}
        return {"kind": self._kind, "version": self._state_version, **self._identity(), **place}

    def _place_in(self, state: object) -> tuple[int, int]:
        """Checks a saved state, and returns the epoch and the position at which this sampler continues it."""
        identity = self._identity()
        state = check_state(state, self._kind, self._state_version, (*identity, "epoch", "position"))
        check_agrees(state, identity, "sampler")
        return read_place(state, self.n)

    def _follow(self, identity: Mapping[str, Any], position: int) -> None:
        """Checks that this sampler can continue one with this identity, at a position counted over all its epochs."""
        check_agrees(identity, self._identity(), "run")

    def _epoch_or_present(self, epoch: ScalarLike | None) -> int:
        return self.epoch if epoch is None else as_whole("epoch", epoch)

    def _is_complete(self, progress: Progress) -> bool:
        return progress.drawn >= len(self._share(progress.start))

    def _share(self, start: int) -> range:
        """This rank's positions from `start` on. One that is past the end is padding."""
        return range(start + self.rank, self._end(start), self.world_size)

    def _end(self, start: int) -> int:
        spare = (self.n - start) % self.world_size
        if self.drop_last:
            return self.n - spare
        return self.n + -spare % self.world_size if self.pad else self.n

    def _block(self, epoch: int, positions: range) -> Array:
        """The indices at the first of these positions: at all, unless they end in padding."""
        if positions[0] >= self.n:
            return self._indices(epoch, range(positions[0] % self.n, self.n)[:1])
        return self._indices(epoch, positions if positions[-1] < self.n else positions[:-1])
