"""One pass over a rank's share of an epoch. The place in the epoch belongs to the pass, and not to its sampler."""

from __future__ import annotations

import collections
import functools
import operator
import os
import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorgen.api.background import Helpers, Pending
from tensorgen.values.arguments import Array

if TYPE_CHECKING:
    from tensorgen.api.sampler.base import BaseSampler

_LIST = 4096
_NOTHING = np.empty(0, np.int64)


class Progress:
    """How far a pass has come."""

    is_stale = False
    """Whether the indices that the pass has fetched ahead are out of date."""

    def __init__(self, epoch: int, start: int, drawn: int = 0) -> None:
        self.epoch = epoch
        self.start = start
        """The position in the epoch, counted over all ranks, at which the pass began."""
        self._offered = drawn
        self._indices: Iterator[int] = iter(())

    def offer(self, indices: list[int]) -> Iterator[int]:
        """An iterator whose indices are counted as they are drawn, at no cost to the drawing."""
        self._offered, self._indices = self.drawn + len(indices), iter(indices)
        return self._indices

    def mark_stale(self) -> None:
        """Takes back the indices that have not been drawn, so that the pass fetches them again."""
        self._offered, self.is_stale = self.drawn, True
        collections.deque(self._indices, maxlen=0)

    @property
    def drawn(self) -> int:
        """The indices that this rank has drawn."""
        return self._offered - operator.length_hint(self._indices)


class Pass(Iterator[int]):
    """Fetches the next block of indices while the present one is used. After an error it can be asked again.

    Nothing changes before the first index is drawn, since loaders make spare iterators.
    """

    def __init__(self, sampler: BaseSampler, epoch: int | None = None) -> None:
        self._sampler, self._epoch = sampler, epoch
        self._helpers: Helpers | None = None
        self._pid = os.getpid()
        self._begin(None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_helpers": None, "_following": None}

    def _begin(self, progress: Progress | None) -> None:
        self._progress, self._is_closed = progress, False
        self._positions = range(0)  # not yet fetched
        if progress is not None:
            self._positions, progress.is_stale = self._sampler._share(progress.start)[progress.drawn :], False
        self._block, self._indices = _NOTHING, iter(range(0))
        self._following: Pending[Array] | None = None

    def resume(self, epoch: int, start: int) -> None:
        """Makes this the pass that a loader was in when it was saved."""
        self._begin(self._sampler._resume_pass(epoch, start))

    def __next__(self) -> int:
        for index in self._indices:
            return index
        if self._progress is None:
            self._begin(self._sampler._begin_pass(self._epoch))
        elif self._progress.is_stale and not self._is_closed:
            self._begin(self._progress)
        assert self._progress is not None
        if not self._block.size:
            self._block = self._next_block(self._progress)
        piece, self._block = self._block[:_LIST], self._block[_LIST:]
        self._indices = self._progress.offer(piece.tolist())
        return next(self._indices)

    def _next_block(self, progress: Progress) -> Array:
        if not self._positions:
            self.close()
            raise StopIteration
        if self._pid != os.getpid():  # the thread, and its fetch, stayed in the parent process
            self._pid, self._helpers, self._following = os.getpid(), None, None
        first_size, later_size = self._sampler._block_sizes()
        fetch = functools.partial(self._sampler._block, progress.epoch)
        following, self._following = self._following, None
        block = following.result() if following else fetch(self._positions[:first_size])
        self._positions = self._positions[block.size :]
        if self._positions:
            if self._helpers is None:
                self._helpers = Helpers(1, "tensorgen-sampler")
                weakref.finalize(self, self._helpers.close)
            self._following = self._helpers.submit(functools.partial(fetch, self._positions[:later_size]))
        return block

    def close(self) -> None:
        """Ends the pass, and its thread."""
        self._progress = self._progress or Progress(*self._sampler._next_place(self._epoch))
        self._is_closed = True
        self._positions, self._block, self._indices, self._following = range(0), _NOTHING, iter(()), None
        if self._helpers is not None:
            self._helpers.close()

    def state_dict(self) -> dict[str, Any]:
        """The place of this pass, in the sampler's format. torchdata's `StatefulDataLoader` saves it."""
        progress = self._progress or Progress(*self._sampler._next_place(self._epoch))
        return self._sampler._state_of(progress, progress.drawn)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a saved place. The sampler's `len` stays as it is."""
        self.resume(*self._sampler._place_in(state))
