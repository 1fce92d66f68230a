"""Which words torch's `normal_` and `trunc_normal_` give to each element, on the CPU."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Normal
from tensorgen_server.bits.twisters import SHORTEST_JUMP, SpareTwister
from tensorgen_server.cursors.sequential import sequential_cursor
from tensorgen_server.cursors.sources import Source
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.normal import TRUNCATION
from tensorgen_server.operations.normal.plan import check_no_overflow
from tensorgen_server.profiles.common.casts import working_dtype
from tensorgen_server.profiles.torch import box_muller
from tensorgen_server.profiles.torch.box_muller import GROUP
from tensorgen_server.profiles.torch.truncation import Truncation

_Groups: TypeAlias = Callable[[Array, tuple[float, float], int, int, Array], None]


def bell_of(recipe: Normal) -> tuple[float, float]:
    """The mean and std, as kernels take them."""
    return float(recipe.mean), float(recipe.std)


def normal_cursor(narrow_groups: _Groups, recipe: Normal, job: Job) -> Cursor:
    """`narrow_groups` is the kernel for the dtypes of up to 32 bits."""
    check_no_overflow(recipe.mean, recipe.std, None, None, recipe.dtype)
    twister = SpareTwister.of(recipe.seed, job.state)
    truncation = Truncation(recipe) if TRUNCATION.asked_by(recipe) else None
    if recipe.size < GROUP:
        return sequential_cursor(job, _Paired(recipe, twister, truncation))
    grouped = _Grouped(recipe, twister, box_muller.groups if recipe.dtype is DType.FLOAT64 else narrow_groups)
    if truncation is None:
        return sequential_cursor(job, grouped)
    return sequential_cursor(job, _Truncated(grouped, truncation, counts_rounds=job.state is not None))


class _Grouped(Source[SpareTwister]):
    """From 16 elements up: groups of 16 fractions make 8 pairs. If the size is no multiple of 16, torch then makes
    the last 16 elements again from fresh words."""

    can_jump = True

    def __init__(self, recipe: Normal, twister: SpareTwister, groups: _Groups) -> None:
        self._recipe, self.bits, self._groups = recipe, twister, groups
        self.dtype, self._words_each = recipe.dtype.dtype, 2 if recipe.dtype is DType.FLOAT64 else 1
        size, ragged = recipe.size, recipe.size % GROUP
        self._tail = size - GROUP if ragged else size
        self._tail_fraction = size - ragged if recipe.dtype.itemsize == 2 else size  # 16-bit types skip the ragged end
        self.words = (self._tail_fraction + GROUP * bool(ragged)) * self._words_each
        """That the whole tensor takes."""
        self.index = self._fraction = 0

    def produce(self, out: Array) -> None:
        while out.size:
            is_tail = self.index >= self._tail
            first = self.index - self._tail if is_tail else self.index % GROUP
            count = out.size if is_tail else min(out.size, self._tail - self.index)
            if first or count < GROUP or is_tail:  # a part of a group, whose words stay the next until it is done
                count, group = min(count, GROUP - first), np.empty(GROUP, out.dtype)
                self._convert(self.bits.copy().draw(GROUP * self._words_each), group)
                out[:count] = group[first : first + count]
            else:
                count -= count % GROUP
                self._convert(self.bits.draw(count * self._words_each), out[:count])
                self._fraction += count
            self.skip(count)
            out = out[count:]

    def _convert(self, words: Array, out: Array) -> None:
        self._groups(words, bell_of(self._recipe), self._recipe.dtype.code, out.itemsize, out.view(np.uint8))

    def skip(self, count: int) -> None:
        self.index += count
        if self.index < self._tail or self._tail == self._recipe.size:
            fraction = self.index - self.index % GROUP
        else:
            fraction = self._tail_fraction + GROUP * (self.index == self._recipe.size)
        self.bits.discard((fraction - self._fraction) * self._words_each)
        self._fraction = fraction


class _Truncated(Source[SpareTwister]):
    """Torch draws whole tensors until each element has had a value inside the bounds. Here each of those rounds has a
    source of its own, and is drawn only where it is needed.

    Where a generator goes on depends on the number of rounds, and so on every element: it cannot jump.
    """

    step = block = 2**15

    def __init__(self, first: _Grouped, truncation: Truncation, counts_rounds: bool) -> None:
        self._rounds, self._truncation = [first], truncation
        self.dtype, self.can_jump = first.dtype, not counts_rounds

    def produce(self, out: Array) -> None:
        start, numbers = self._rounds[0].index, itertools.count()
        before = self._rounds[0]  # the last round to be drawn, as it stood at the start

        def draw(values: Array) -> None:
            nonlocal before
            if (number := next(numbers)) == len(self._rounds):
                before.bits.discard(before.words)
                self._rounds.append(before)
            source = self._rounds[number]
            source.skip(start - source.index)
            before = source.fork()
            source.produce(values)

        self._truncation.fill(draw, out)

    def skip(self, count: int) -> None:
        if not self.can_jump:
            return super().skip(count)
        if count >= SHORTEST_JUMP:  # it is then quicker to make the later rounds anew
            del self._rounds[1:]
        return self._rounds[0].skip(count)

    def fork(self) -> _Truncated:
        return _Truncated(self._rounds[0].fork(), self._truncation, counts_rounds=False)

    def state(self) -> bytes:
        last = self._rounds[-1]
        last.skip(self._rounds[0].index - last.index)
        return last.state()


class _Paired(Source[SpareTwister]):
    """Below 16 elements: one pair at a time in float64, whatever the dtype. The tensor is made whole."""

    can_jump = True

    def __init__(self, recipe: Normal, twister: SpareTwister, truncation: Truncation | None) -> None:
        self._recipe, self.bits, self._truncation = recipe, twister, truncation
        self._left = np.empty(recipe.size, recipe.dtype.dtype)

    def prepare(self) -> Iterator[None]:
        if self._truncation is None:
            self._draw(self._left)
        else:
            self._truncation.fill(self._draw, self._left)
        yield

    def _draw(self, out: Array) -> None:
        standard, recipe = np.array([self._next() for _ in range(out.size)]), self._recipe
        out[:] = (standard * recipe.std + recipe.mean).astype(working_dtype(recipe.dtype).dtype)

    def _next(self) -> float:
        value, self.bits.spare = self.bits.spare, None
        if value is None:
            value, self.bits.spare = box_muller.lone_pair(self.bits.draw(4))
        return value

    def produce(self, out: Array) -> None:
        out[:] = self._left[: out.size]
        self.skip(out.size)

    def skip(self, count: int) -> None:
        self._left = self._left[count:]
