"""Defines a sampler's iterator. One iterator is one pass over a rank's share of an epoch."""

from __future__ import annotations

import collections
import copyreg
import functools
import itertools
import operator
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from tensorgen.api.sampler.prefetch import Prefetcher
from tensorgen.values.arguments import Array
from tensorgen.values.errors import Unsupported

_LIST_SIZE = 4096
"""How many indices are converted to Python integers at a time. That many stay in the CPU's cache."""


class Progress:
    """Counts the indices that a pass has yielded. The pass and its sampler share this object.

    Attributes:
        epoch: The epoch of the pass.
        start: The position in the epoch at which the pass began, counted over all ranks.
        is_stale: Whether the pass must discard the indices that it has prefetched.
    """

    is_stale = False

    def __init__(self, epoch: int, start: int, drawn: int = 0) -> None:
        self.epoch = epoch
        self.start = start
        self._offered = drawn
        self._indices: Iterator[int] = iter(())

    @property
    def drawn(self) -> int:
        """The number of indices that the pass has yielded on this rank."""
        return self._offered - operator.length_hint(self._indices)

    def offer(self, indices: list[int]) -> Iterator[int]:
        """Returns an iterator over the next indices. `drawn` reads its position, so counting costs nothing."""
        iterator = iter(indices)
        self._offered = self.drawn + len(indices)
        self._indices = iterator
        return iterator

    def mark_stale(self) -> None:
        """Empties the iterator that `offer` returned, without counting its remaining indices as drawn."""
        self.is_stale = True
        self._offered = self.drawn
        collections.deque(self._indices, maxlen=0)


class PassSource(Protocol):
    """Lists what a pass needs from its sampler. `BaseSampler` and `Epochs` document these methods."""

    def _next_start(self, epoch: int | None = None) -> tuple[int, int]: ...
    def _begin_pass(self, epoch: int | None) -> Progress: ...
    def _resume_pass(self, epoch: int, start: int) -> Progress | None: ...
    def _share(self, start: int) -> range: ...
    def _block(self, epoch: int, positions: range) -> Array: ...
    def _block_sizes(self) -> tuple[int, int]: ...
    def _state_of(self, progress: Progress, used: int) -> dict[str, Any]: ...
    def _read_state(self, state: object) -> tuple[int, int]: ...


class Pass(itertools.chain[int]):
    """Iterates over a rank's share of an epoch. After an error, `next` tries the same index again.

    A pass does not change its sampler until the first index is drawn, because loaders create iterators that they never
    use. The class derives from `itertools.chain`, so that no Python code runs for each index.

    Args:
        sampler: The source of the indices.
        epoch: The epoch. None stands for the sampler's epoch at the time when the first index is drawn.
    """

    def __new__(cls, *_: object) -> Pass:
        # The chain alternates between two kinds of iterator. One calls `_refill` and yields nothing. The other is the
        # `_indices` that `_refill` has set. A chain survives an exception from one of its iterators, but an exception
        # from its source of iterators ends it for good. The source therefore has no Python code, in which Ctrl-C could
        # raise. The proxy avoids a reference cycle, which would keep the thread of an abandoned pass alive.
        sources: list[Iterator[Iterator[int]]] = []
        self = cls.from_iterable(map(next, itertools.cycle(sources)))
        assert isinstance(self, Pass)
        proxy = weakref.proxy(self)
        sources.append(map(iter, itertools.repeat(functools.partial(cls._refill, proxy)), itertools.repeat(None)))
        sources.append(iter(functools.partial(getattr, proxy, "_indices"), None))
        return self

    def __init__(self, sampler: PassSource, epoch: int | None = None) -> None:
        self._sampler = sampler
        self._epoch = epoch
        self._progress: Progress | None = None
        self._prefetcher: Prefetcher | None = None
        self._indices: Iterator[int] | None = iter(())  # None once the pass has ended

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"_sampler": self._sampler, "_epoch": self._epoch, "_progress": self._progress}
        return copyreg.__newobj__, (type(self),), state | {"_is_closed": self._indices is None}  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        Pass.__init__(self, state["_sampler"], state["_epoch"])
        self._progress = state["_progress"]
        if state.get("_is_closed"):
            self._indices = None

    def _refill(self) -> None:
        """Sets `_indices` to the next indices, or ends the pass."""
        if self._indices is None:
            return
        sampler = self._sampler
        progress = self._progress = self._progress or sampler._begin_pass(self._epoch)
        if progress.is_stale or self._prefetcher is None:
            self._stop_prefetching()
            progress.is_stale = False
            fetch = functools.partial(sampler._block, progress.epoch)
            self._prefetcher = Prefetcher(fetch, sampler._share(progress.start), sampler._block_sizes())
        if indices := self._prefetcher.read(progress.drawn, _LIST_SIZE).tolist():
            self._indices = progress.offer(indices)
        else:
            self.close()

    def _stop_prefetching(self) -> None:
        prefetcher = self._prefetcher
        self._prefetcher = None
        if prefetcher is not None:
            prefetcher.close()

    def _current_progress(self) -> Progress:
        return self._progress or Progress(*self._sampler._next_start(self._epoch))

    def resume(self, epoch: int, start: int) -> None:
        """Continues from the epoch and the position that a loader has saved."""
        if self._indices is None:
            raise Unsupported("this iterator has ended, and cannot be resumed: load the state into a new iter(sampler)")
        progress = self._sampler._resume_pass(epoch, start)
        if self._progress is not None:
            self._progress.mark_stale()
        self._stop_prefetching()
        self._progress = progress

    def close(self) -> None:
        """Ends the pass, and stops its thread."""
        self._progress = self._current_progress()
        self._progress.mark_stale()
        self._indices = None
        self._stop_prefetching()

    def state_dict(self) -> dict[str, Any]:
        """Returns the position of this pass, in the sampler's format. torchdata's `StatefulDataLoader` calls this."""
        progress = self._current_progress()
        return self._sampler._state_of(progress, progress.drawn)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continues from a saved state. The sampler's `len` does not change."""
        self.resume(*self._sampler._read_state(state))
