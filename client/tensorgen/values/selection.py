"""Resolves a NumPy index against a shape, without creating the tensor."""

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
"""What an index takes from one axis: one position, a range of them, or None for a new axis of length 1."""

_ACCEPTED = "integers, slices, ... and None, or one 1-D integer array for the first axis"

_LONGEST_WRAPPED_RANGE = 2**28
"""The limit for a range that crosses zero. No slice equals such a range, so it is expanded into a list of indices."""


@dataclass(frozen=True, eq=False, init=False)
class Selection:
    """Maps each position in a result, counted in C order, to a flat index in the complete tensor.

    Attributes:
        shape: The shape of the result.
        size: The number of elements in the result.
        first: The flat index of position 0.
        steps: A `(count, stride)` pair for each nested loop over the tensor, outermost first. Adjacent loops are
            merged where one continues the other.
        axes: What the index took from each axis. It is empty if the complete tensor is selected.
        indices: For an integer-array index, the selected rows of the first axis. `first` and `steps` are then unused.
        width: The number of elements in each of those rows. For a 1-D tensor it is 1, so `indices` are flat indices.

    Example:
        >>> from tensorgen_server.interface import Selection
        >>> column = Selection(shape=(3,), size=3, first=2, steps=((3, 10),))  # [:, 2] of a 3 x 10 matrix
        >>> column.is_contiguous, column.greatest
        (False, 22)
    """

    shape: tuple[int, ...]
    size: int
    first: int
    steps: tuple[tuple[int, int], ...]
    axes: tuple[Axis, ...] = ()
    indices: NDArray[np.int64] | None = None
    width: int = 1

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
        # The generated __init__ of a frozen dataclass takes twice as long, and this runs in both client and server.
        vars(self).update(shape=shape, size=size, first=first, steps=steps, axes=axes, indices=indices, width=width)

    @property
    def is_contiguous(self) -> bool:
        """Whether position `p` maps to the flat index `first + p`."""
        return self.indices is None and len(self.steps) == 1 and self.steps[0][1] == 1

    @cached_property
    def is_rising(self) -> bool:
        """Whether the flat indices never decrease from one position to the next."""
        if self.indices is not None:
            return _rises(self.indices, self.width)
        return all(stride > 0 for _, stride in self.steps)

    @cached_property
    def greatest(self) -> int:
        """The largest flat index that is selected."""
        if self.indices is not None:
            return (int(self.indices.max(initial=0)) + 1) * self.width - 1
        return self.first + sum((count - 1) * stride for count, stride in self.steps if stride > 0)

    def flat_indices(self, position: int, count: int) -> NDArray[np.int64]:
        """Maps consecutive positions in the result to flat indices in the tensor.

        Args:
            position: The first position.
            count: The number of positions.

        Returns:
            An int64 array of `count` flat indices. Do not write to it, since it may be a view of `indices`.

        Example:
            >>> from tensorgen_server.interface import Selection
            >>> Selection(shape=(3,), size=3, first=2, steps=((3, 10),)).flat_indices(1, 2)
            array([12, 22])
        """
        if self.indices is not None and self.width <= 1:
            return self.indices[position : position + count]
        rest = np.arange(count, dtype=np.int64) + position
        if self.indices is not None:
            row, column = np.divmod(rest, self.width)
            flat: NDArray[np.int64] = self.indices[row] * self.width + column
            return flat
        indices = np.full(count, self.first, dtype=np.int64)
        for length, stride in reversed(self.steps):
            rest, coordinate = np.divmod(rest, length)
            indices += coordinate * stride
        return indices


def _rises(rows: Array, width: int) -> bool:
    """Returns whether the rows' flat indices never decrease. They do at a repeated row of more than one element."""
    return bool((rows[1:] > rows[:-1] if width > 1 else rows[1:] >= rows[:-1]).all())


def select(shape: tuple[int, ...], key: Any = None) -> Selection:
    """Returns what `tensor[key]` takes from a tensor of this shape. A key of None takes everything."""
    if key is None:
        return _whole(shape)
    keys = key if isinstance(key, tuple) else (key,)
    if shape and len(keys) == 1 and type(keys[0]) in (slice, int):  # a row or a shard, in half the time
        return _strided(shape, (_resolve_axis(shape[0], keys[0]), *map(range, shape[1:])))
    lists = [part for part in keys if _is_list(part)]
    if not lists:
        return _strided(shape, _resolve(shape, keys, key))
    others = keys[1:]
    if lists[0] is not keys[0] or not all(part is Ellipsis or _is_whole_axis(part) for part in others):
        raise InvalidArgument.about("select", key, _ACCEPTED)
    if others or not shape:
        _resolve(shape, (slice(None), *others), key)  # raises if there are too many indices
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
    """Returns one entry for each axis and new axis, with the ellipsis expanded and negative indices resolved."""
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
        # With fewer than two positions the step has no effect, and it might not fit in 64 bits.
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
    """Selects the rows that a list of the range's numbers would. Unless it crosses zero, it is stored as a slice."""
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
    """Builds the selection for at most `most` row indices, which arrive in pieces. Each piece is one step."""
    if not shape:
        raise InvalidArgument.about("select", "a list of indices", "none for a tensor of rank 0")
    length, width = shape[0], math.prod(shape[1:])
    try:
        indices = np.empty(most, np.int64)
    except (MemoryError, ValueError):
        raise ResourceExhausted(f"this process cannot hold {most:,} indices: use a slice", field="select") from None
    size = greatest = 0
    is_rising = True
    is_long = most > STEP
    for piece in pieces:
        if piece.size:
            greatest = max(greatest, _place(piece, indices[size : size + piece.size], length))
            is_rising = is_long and is_rising and _rises(indices[max(size - 1, 0) : size + piece.size], width)
            size += piece.size
        yield
    if size * width > MAX_ELEMENTS:
        raise InvalidArgument.about("select", f"{size:,} rows", f"a result of at most {MAX_ELEMENTS} elements")
    selection = Selection((size, *shape[1:]), size * width, 0, ((1, 1),), indices=indices[:size], width=width)
    if is_long:  # fill the cached properties now, or computing them later would be one long step
        vars(selection).update(is_rising=is_rising, greatest=(greatest + 1) * width - 1)
    return selection


def _place(piece: Array, placed: Array, length: int) -> int:
    """Checks indices and copies them to `placed`, with the negative ones resolved. Returns the largest."""
    placed[:] = piece
    unsigned = placed.view(np.uint64)
    greatest = unsigned.item(unsigned.argmax())  # `max` has more overhead per call
    if greatest < length:  # a negative index would be huge as an unsigned number
        return greatest
    _check_index(int(piece.min()), length)
    _check_index(int(piece.max()), length)
    placed[placed < 0] += length
    return int(placed.max())
