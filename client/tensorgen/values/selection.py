"""Selections: NumPy indexing, resolved against a shape that may be far too large to exist."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorgen.values.arguments import MAX_ELEMENTS, MAX_RANK, Array, is_sequence
from tensorgen.values.errors import InvalidArgument, InvalidIndex, ResourceExhausted
from tensorgen.values.locks import cached_property
from tensorgen.values.steps import STEP, Steps, finish, parts

Axis: TypeAlias = int | range | None
"""One position, several, or a new axis of length 1."""

_ACCEPTED = "integers, slices, ... and None, or one 1-D integer array for the first axis"

_LONGEST_WRAPPED_RANGE = 2**28
"""A range that passes from negative to positive is no slice, and is written out as indices."""


@dataclass(frozen=True, eq=False, init=False)
class Selection:
    """Maps positions in a result, in C order, to flat indices in the whole tensor."""

    shape: tuple[int, ...]
    """The shape of the result."""
    size: int
    first: int
    """The flat index of position 0."""
    steps: tuple[tuple[int, int], ...]
    """(count, stride) for each loop over the tensor, outermost first; loops that continue each other are merged."""
    axes: tuple[Axis, ...] = ()
    """What was taken along each axis; empty for the whole tensor."""
    indices: NDArray[np.int64] | None = None
    """For an integer array: the positions along the first axis. `first` and `steps` then mean nothing."""
    width: int = 1
    """The elements in each of those rows. For a 1-D tensor it is 1, and `indices` are the flat indices."""

    def __init__(
        self,
        shape: tuple[int, ...],
        size: int,
        first: int,
        steps: tuple[tuple[int, int], ...],
        axes: tuple[Axis, ...] = (),
        indices: NDArray[np.int64] | None = None,
        width: int = 1,
    ) -> None:
        # A frozen class's own takes twice as long, and a call with a new shape makes one at each end.
        vars(self).update(shape=shape, size=size, first=first, steps=steps, axes=axes, indices=indices, width=width)

    @property
    def is_contiguous(self) -> bool:
        """Whether position p is simply index `first + p`."""
        return self.indices is None and len(self.steps) == 1 and self.steps[0][1] == 1

    @cached_property
    def is_rising(self) -> bool:
        """Whether no position's flat index is below the one before."""
        if self.indices is not None:
            return _rises(self.indices, self.width)
        return all(stride > 0 for _, stride in self.steps)

    @cached_property
    def greatest(self) -> int:
        """The greatest flat index."""
        if self.indices is not None:
            return (int(self.indices.max(initial=0)) + 1) * self.width - 1
        return self.first + sum((count - 1) * stride for count, stride in self.steps if stride > 0)

    def flat_indices(self, position: int, count: int) -> NDArray[np.int64]:
        """The flat indices of `count` successive positions."""
        if self.indices is not None and self.width <= 1:
            return self.indices[position : position + count]
        rest = np.arange(count, dtype=np.int64) + position
        if self.indices is not None:
            row, place = np.divmod(rest, self.width)
            flat: NDArray[np.int64] = self.indices[row] * self.width + place
            return flat
        indices = np.full(count, self.first, dtype=np.int64)
        for length, stride in reversed(self.steps):
            rest, place = np.divmod(rest, length)
            indices += place * stride
        return indices


def _rises(rows: Array, width: int) -> bool:
    """A row that comes twice steps back to its start, unless it is one element."""
    return bool((rows[1:] > rows[:-1] if width > 1 else rows[1:] >= rows[:-1]).all())


def select(shape: tuple[int, ...], key: Any = None) -> Selection:
    """What `tensor[key]` takes from a tensor of this shape. None takes all of it."""
    if key is None:
        return _whole(shape)
    keys = key if isinstance(key, tuple) else (key,)
    if shape and len(keys) == 1 and type(keys[0]) in (slice, int):  # as a shard or a row is: half the time
        return _strided(shape, (_resolve_axis(shape[0], keys[0]), *map(range, shape[1:])))
    lists = [part for part in keys if _is_list(part)]
    if not lists:
        return _strided(shape, _resolve(shape, keys, key))
    others = keys[1:]
    if lists[0] is not keys[0] or not all(part is Ellipsis or _is_whole_axis(part) for part in others):
        raise InvalidArgument.about("select", key, _ACCEPTED)
    if others or not shape:
        _resolve(shape, (slice(None), *others), key)  # which refuses too many axes
    return _ranged(shape, lists[0]) if isinstance(lists[0], range) else _listed(shape, lists[0])


def _is_list(part: object) -> bool:
    return (is_sequence(part) and not isinstance(part, tuple)) or getattr(part, "ndim", 0) > 0


def _is_whole_axis(part: object) -> bool:
    return isinstance(part, slice) and part.start is part.stop is part.step is None


@functools.lru_cache(maxsize=1024)
def _whole(shape: tuple[int, ...]) -> Selection:
    size = math.prod(shape)
    return Selection(shape, size, 0, ((size or 1, 1),))


def _resolve(shape: tuple[int, ...], keys: tuple[Any, ...], key: object) -> tuple[Axis, ...]:
    """One entry for each axis and new axis, with the ellipsis spelled out and negative positions resolved."""
    ellipses = [at for at, part in enumerate(keys) if part is Ellipsis]
    spare = len(shape) - sum(part is not None and part is not Ellipsis for part in keys)
    if len(ellipses) > 1 or spare < 0:
        raise InvalidArgument.about("select", key, f"at most {len(shape)} indices and one ... for shape {shape}")
    at = ellipses[0] if ellipses else len(keys)
    keys = (*keys[:at], *[slice(None)] * spare, *keys[at + 1 :])
    lengths = iter(shape)
    return tuple(None if part is None else _resolve_axis(next(lengths), part) for part in keys)


def _resolve_axis(length: int, part: Any) -> int | range:
    if isinstance(part, slice):
        try:
            taken = range(length)[part]
        except (TypeError, ValueError):
            raise InvalidArgument.about("select", part, "a slice of integers whose step is not 0") from None
        # With under two positions the step means nothing, and might not fit in 64 bits.
        return taken if len(taken) > 1 else range(taken[0], taken[0] + 1) if taken else range(0)
    if isinstance(part, (bool, np.bool_)):
        raise InvalidArgument.about("select", part, _ACCEPTED)
    try:
        index = operator.index(part)
    except TypeError:
        raise InvalidArgument.about("select", part, _ACCEPTED) from None
    _check_index(index, length)
    return index % length


def _check_index(index: int, length: int) -> None:
    if not -length <= index < length:
        raise InvalidIndex.about("select", index, f"an index from {-length} up to {length} on an axis that long")


def _strided(shape: tuple[int, ...], axes: tuple[Axis, ...]) -> Selection:
    result: list[int] = []
    steps: list[tuple[int, int]] = []
    first, stride, lengths = 0, 1, reversed(shape)
    for axis in reversed(axes):
        if axis is None:
            result.append(1)
            continue
        if isinstance(axis, int):
            first += axis * stride
        else:
            count, step = len(axis), axis.step * stride
            result.append(count)
            first += axis.start * stride
            if count > 1:
                if steps and step == steps[-1][0] * steps[-1][1]:
                    inner_count, step = steps.pop()
                    count *= inner_count
                steps.append((count, step))
        stride *= next(lengths)
    if len(result) > MAX_RANK:
        raise InvalidArgument.about("select", axes, f"a result of at most {MAX_RANK} axes")
    if (size := math.prod(result)) == 0:
        first, steps = 0, []
    return Selection(tuple(result[::-1]), size, first, tuple(steps[::-1]) or ((1, 1),), axes)


def _ranged(shape: tuple[int, ...], key: range) -> Selection:
    """A range means what a list of its numbers would, and where it can costs only what a slice does."""
    length = shape[0]
    if not key:
        return select(shape, slice(0))
    first, last = key[0], key[-1]
    _check_index(first, length)
    _check_index(last, length)
    if first == last:
        return _listed(shape, [first])
    if (first < 0) == (last < 0):
        taken = range(first % length, (last % length) + (1 if key.step > 0 else -1), key.step)
        return _strided(shape, (taken, *map(range, shape[1:])))
    if key[_LONGEST_WRAPPED_RANGE:]:
        expected = f"at most {_LONGEST_WRAPPED_RANGE:,} indices in a range that passes zero; or take two slices"
        raise InvalidArgument.about("select", key, expected)
    return finish(gather(shape, len(key), (np.fromiter(key[part], np.int64) for part in parts(len(key)))))


def _listed(shape: tuple[int, ...], key: Any) -> Selection:
    try:
        given = np.asarray(key)
    except (TypeError, ValueError, RuntimeError):
        raise InvalidArgument.about("select", key, _ACCEPTED) from None
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InvalidArgument.about("select", key, _ACCEPTED)
    pieces = (given,) if given.size <= STEP else (given[part] for part in parts(given.size))
    return finish(gather(shape, given.size, pieces))


def gather(shape: tuple[int, ...], most: int, pieces: Iterable[Array]) -> Steps[Selection]:
    """The selection for a list of at most `most` indices, which comes in pieces. Each piece is one step."""
    if not shape:
        raise InvalidArgument.about("select", "a list of indices", "none for a tensor of rank 0")
    length, width = shape[0], math.prod(shape[1:])
    try:
        indices = np.empty(most, np.int64)
    except (MemoryError, ValueError):
        raise ResourceExhausted(f"this process cannot hold {most:,} indices: use a slice", field="select") from None
    size, greatest, is_rising, is_long = 0, 0, True, most > STEP
    for piece in pieces:
        if piece.size:
            greatest = max(greatest, _place(piece, indices[size : size + piece.size], length))
            is_rising = is_long and is_rising and _rises(indices[max(size - 1, 0) : size + piece.size], width)
            size += piece.size
        yield
    if size * width > MAX_ELEMENTS:
        raise InvalidArgument.about("select", f"{size:,} rows", f"a result of at most {MAX_ELEMENTS} elements")
    selection = Selection((size, *shape[1:]), size * width, 0, ((1, 1),), indices=indices[:size], width=width)
    if is_long:  # so that these are not found later, in one go
        vars(selection).update(is_rising=is_rising, greatest=(greatest + 1) * width - 1)
    return selection


def _place(piece: Array, placed: Array, length: int) -> int:
    """Checks indices and copies them, with the negative ones resolved. Returns the greatest."""
    placed[:] = piece
    unsigned = placed.view(np.uint64)
    if (greatest := unsigned.item(unsigned.argmax())) < length:  # so none is negative. `max` is slower to start.
        return greatest
    _check_index(int(piece.min()), length)
    _check_index(int(piece.max()), length)
    placed[placed < 0] += length
    return int(placed.max())
