"""Selections: NumPy indexing, resolved against a shape that may be far too large to exist."""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorgen.values.arguments import MAX_RANK
from tensorgen.values.errors import InvalidArgument, InvalidIndex

Axis: TypeAlias = int | range | None
"""One position, several, or a new axis of length 1."""

_ACCEPTED = "integers, slices, ... and None, or one 1-D integer array on a 1-D tensor"


@dataclass(frozen=True, eq=False)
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
    """The flat indices themselves, for an integer array. `first` and `steps` then mean nothing."""

    @property
    def is_contiguous(self) -> bool:
        """Whether position p is simply index `first + p`."""
        return self.indices is None and len(self.steps) == 1 and self.steps[0][1] == 1

    def flat_indices(self, position: int, count: int) -> NDArray[np.int64]:
        """The flat indices of `count` successive positions."""
        if self.indices is not None:
            return self.indices[position : position + count]
        rest = np.arange(count, dtype=np.int64) + position
        indices = np.full(count, self.first, dtype=np.int64)
        for length, stride in reversed(self.steps):
            rest, place = np.divmod(rest, length)
            indices += place * stride
        return indices


def select(shape: tuple[int, ...], key: Any = None) -> Selection:
    """What `tensor[key]` takes from a tensor of this shape. None takes all of it."""
    if key is None:
        return _whole(shape)
    parts = key if isinstance(key, tuple) else (key,)
    lists = [part for part in parts if isinstance(part, (list, range)) or getattr(part, "ndim", 0) > 0]
    if not lists:
        return _strided(shape, _resolve(shape, parts, key))
    if len(parts) != 1 or len(shape) != 1:
        raise InvalidArgument.about("select", key, _ACCEPTED)
    return _gathered(shape[0], lists[0])


@functools.lru_cache(maxsize=1024)
def _whole(shape: tuple[int, ...]) -> Selection:
    size = math.prod(shape)
    return Selection(shape, size, 0, ((size or 1, 1),))


def _resolve(shape: tuple[int, ...], parts: tuple[Any, ...], key: object) -> tuple[Axis, ...]:
    """One entry for each axis and new axis, with the ellipsis spelled out and negative positions resolved."""
    ellipses = [at for at, part in enumerate(parts) if part is Ellipsis]
    spare = len(shape) - sum(part is not None and part is not Ellipsis for part in parts)
    if len(ellipses) > 1 or spare < 0:
        raise InvalidArgument.about("select", key, f"at most {len(shape)} indices and one ... for shape {shape}")
    at = ellipses[0] if ellipses else len(parts)
    parts = (*parts[:at], *[slice(None)] * spare, *parts[at + 1 :])
    lengths = iter(shape)
    return tuple(None if part is None else _resolve_axis(next(lengths), part) for part in parts)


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
    result = tuple(1 if axis is None else len(axis) for axis in axes if not isinstance(axis, int))
    if len(result) > MAX_RANK:
        raise InvalidArgument.about("select", axes, f"a result of at most {MAX_RANK} axes")
    size = math.prod(result)
    if size == 0:
        return Selection(result, 0, 0, ((1, 1),), axes)
    first, stride = 0, 1
    steps: list[tuple[int, int]] = []
    for length, axis in zip(reversed(shape), (axis for axis in reversed(axes) if axis is not None), strict=True):
        taken = range(axis, axis + 1) if isinstance(axis, int) else axis
        first += taken.start * stride
        if len(taken) > 1:
            count, step = len(taken), taken.step * stride
            if steps and step == steps[-1][0] * steps[-1][1]:
                inner_count, step = steps.pop()
                count *= inner_count
            steps.append((count, step))
        stride *= length
    return Selection(result, size, first, tuple(reversed(steps)) or ((1, 1),), axes)


def _gathered(length: int, key: Any) -> Selection:
    try:
        given = np.asarray(key)
    except (TypeError, ValueError):
        raise InvalidArgument.about("select", key, _ACCEPTED) from None
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InvalidArgument.about("select", key, _ACCEPTED)
    if given.size:
        _check_index(int(given.min()), length)
        _check_index(int(given.max()), length)
    indices = given.astype(np.int64)
    indices[indices < 0] += length
    return Selection((indices.size,), indices.size, 0, ((1, 1),), indices=indices)
