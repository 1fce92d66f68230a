"""One pass over a rank's share of an epoch. The place in the epoch belongs to the pass, and not to its sampler."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorgen.api.background import Helpers
from tensorgen.values.arguments import Array

if TYPE_CHECKING:
    from tensorgen.api.sampler.base import BaseSampler

_LIST = 4096
_NOTHING = np.empty(0, np.int64)


class Progress:
    """How far a pass has come."""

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
        self._begin(None)

    def _begin(self, progress: Progress | None) -> None:
        self._progress = progress
        self._positions = range(0) if progress is None else self._sampler._share(progress.start)  # not yet fetched
        self._block, self._indices = _NOTHING, iter(range(0))
        self._following: Future[Array] | None = None

    def resume(self, epoch: int, start: int) -> None:
        """Makes this the pass that a loader was in when it was saved."""
        self._begin(self._sampler._resume_pass(epoch, start))

    def __next__(self) -> int:
        for index in self._indices:
            return index
        if self._progress is None:
            self._begin(self._sampler._begin_pass(self._epoch))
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
