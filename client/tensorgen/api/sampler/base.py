"""Defines the base of all samplers, which divides an epoch among the ranks and saves and loads positions."""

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
from tensorgen.values.arguments import Array, ScalarLike, as_flag, as_uint64, as_whole
from tensorgen.values.errors import InvalidArgument


def as_client(value: object) -> BaseClient:
    """Returns the value if it is a blocking client, and raises InvalidArgument if not."""
    if not isinstance(value, BaseClient):
        raise InvalidArgument.about("client", type(value), "a Client or a LocalClient")
    return value


def read_position(state: Mapping[str, Any], n: int) -> tuple[int, int]:
    """Returns the epoch and the position of a state whose epochs have `n` positions."""
    epoch = as_whole("state.epoch", read_decimal(state, "epoch"))
    return epoch, as_whole("state.position", read_decimal(state, "position"), 0, n)


class BaseSampler(Epochs, HoldsClient):
    """Divides the `n` positions of an epoch among the ranks. Rank r reads r, r + `world_size`, and so on.

    A subclass supplies the index at each position.
    """

    _kind: str
    _state_version: ClassVar[int] = 1
    _client: BaseClient
    seed: int
    pad = True
    _for_next_iter: tuple[int, int] | None = None  # The epoch and the position that a loader is restoring.

    def _set_size(self, n: object, drop_last: object, pad: object = True) -> None:
        self.n = as_whole("n", n)
        self.drop_last = as_flag("drop_last", drop_last)
        self.pad = as_flag("pad", pad)

    def _set_ranks(self, rank: object, world_size: object) -> None:
        self.world_size = as_whole("world_size", world_size, 1)
        self.rank = as_whole("rank", rank, 0, self.world_size - 1)

    @abc.abstractmethod
    def _indices(self, epoch: int, positions: range) -> Array:
        """Returns the indices at some of an epoch's positions, all of which are below `n`."""

    def _identity(self) -> dict[str, str]:
        """Returns the settings that decide the order. A saved state holds them, and must agree with them to load."""
        return {"n": str(self.n), "seed": str(as_uint64("seed", self.seed))}

    def _block_sizes(self) -> tuple[int, int]:
        """Returns the number of indices in the first fetch of a pass, and in each later fetch."""
        return 2**13, max(2**17, self._numbers_in_recipe())

    def _numbers_in_recipe(self) -> int:
        """Returns how many weights and sizes each fetch sends. A block has at least as many indices."""
        return 0

    def __len__(self) -> int:
        """Returns the number of indices that this rank gets in an epoch.

        For a restored `tensorgen.Sampler`, this counts only the rest of the epoch.

        Raises:
            InvalidArgument: A weighted or mixture sampler needs its ranks from a process group that is not initialised.
            Unsupported: A version of Lightning that is too old is resuming from a checkpoint.

        Example:
            >>> len(tensorgen.Sampler(client, 10, seed=7, world_size=4))
            3
        """
        trainers.check_lightning_can_resume()
        start = 0 if self._has_constant_len else self._next_start()[1]
        if start:
            trainers.warn_if_len_is_kept()
        return len(self._share(start))

    def __iter__(self) -> Iterator[int]:
        """Starts a pass over this rank's share of the epoch.

        Returns:
            An iterator of indices. It fetches the next block while the current one is in use. If a fetch fails, `next`
            raises the client's error, and can be called again without losing an index.

        Raises:
            InvalidArgument: A weighted or mixture sampler needs its ranks from a process group that is not initialised.
            Unsupported: A version of Lightning or accelerate that is too old is resuming the loader.

        Example:
            >>> sampler = tensorgen.Sampler(client, 1000, seed=7)
            >>> list(sampler) == client.randperm(1000, seed=7, stream=0).tolist()
            True
        """
        trainers.warn_if_sharded_again(self.world_size)
        self._before_iter()
        is_fixed = self._has_constant_len and not trainers.is_loader_starting()
        iterator = Pass(self, self.epoch if is_fixed else None)
        restored = self._for_next_iter
        self._for_next_iter = None
        if restored is not None:
            iterator.resume(*restored)
        return iterator

    def state_dict(self, consumed: ScalarLike | None = None) -> dict[str, Any]:
        """Returns the epoch and the position in it, for a checkpoint.

        Args:
            consumed: The number of indices that this rank has used since the pass began, or since it was resumed.
                Default: the number that were drawn, which is too high if the loader prefetches. A value above the
                number drawn gives a warning.

        Returns:
            A dictionary that `json.dumps` accepts. Ranks that have consumed equally many indices return equal states,
            so it is enough to save one.

        Raises:
            InvalidArgument: `consumed` is not an integer from 0 to the length of the pass.

        Example:
            >>> sampler = tensorgen.Sampler(client, 100, seed=7, world_size=4)
            >>> indices = iter(sampler)
            >>> drawn = [next(indices) for _ in range(5)]
            >>> sampler.state_dict(consumed=3)["position"]  # 3 samples on each of 4 ranks
            '12'
        """
        progress = self._current_progress()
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
        """Makes the next pass continue from a saved position.

        Args:
            state: A result of `state_dict`. It may come from another rank, or from another number of ranks.

        Raises:
            InvalidArgument: The state is damaged, or is from a sampler with another order, such as one with another
                seed, size or weights. `MixtureSampler` accepts some changes to its weights and its size.

        Example:
            >>> sampler = tensorgen.Sampler(client, 100, seed=7)
            >>> epoch = list(sampler)
            >>> resumed = tensorgen.Sampler(client, 100, seed=7)
            >>> resumed.load_state_dict(sampler.state_dict(consumed=30))
            >>> list(resumed) == epoch[30:]
            True
        """
        restored = self._read_state(state)
        if trainers.is_loader_restoring():
            self._for_next_iter = restored
            self._restored = None
        else:
            self._restore_for_user(*restored)

    def _state_of(self, progress: Progress, used: int) -> dict[str, Any]:
        """Returns the saved state of a pass in which each rank has used `used` indices."""
        position = min(self.n, progress.start + used * self.world_size)
        header = {"kind": self._kind, "version": self._state_version}
        return {**header, **self._identity(), "epoch": str(progress.epoch), "position": str(position)}

    def _read_state(self, state: object) -> tuple[int, int]:
        """Checks a saved state, and returns the epoch and the position at which this sampler continues it."""
        identity = self._identity()
        state = check_state(state, self._kind, self._state_version, (*identity, "epoch", "position"))
        check_agrees(state, identity, "sampler")
        return read_position(state, self.n)

    def _follow(self, identity: Mapping[str, Any], position: int) -> None:
        """Checks that this sampler can continue a run that had this identity. `position` counts all its epochs."""
        check_agrees(identity, self._identity(), "run")

    def _epoch_or_current(self, epoch: ScalarLike | None) -> int:
        return self.epoch if epoch is None else as_whole("epoch", epoch)

    def _is_complete(self, progress: Progress) -> bool:
        return progress.drawn >= len(self._share(progress.start))

    def _share(self, start: int) -> range:
        """Returns this rank's positions from `start` on. A position of `n` or more is padding."""
        return range(start + self.rank, self._end(start), self.world_size)

    def _end(self, start: int) -> int:
        remainder = (self.n - start) % self.world_size
        if self.drop_last:
            return self.n - remainder
        return self.n + -remainder % self.world_size if self.pad else self.n

    def _block(self, epoch: int, positions: range) -> Array:
        """Returns the indices at these positions. If only the last one is padding, it is left for the next call."""
        if positions[0] >= self.n:
            return self._indices(epoch, range(positions[0] % self.n, self.n)[:1])
        return self._indices(epoch, positions if positions[-1] < self.n else positions[:-1])
