"""Reproduces how torch's `normal_` and `trunc_normal_` assign random words to elements on the CPU."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Normal
from tensorgen_server.bits.twisters import SHORTEST_JUMP, SpareTwister
from tensorgen_server.compiler.jit import unchecked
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
    """Returns the mean and std in the form that the kernels take."""
    return float(recipe.mean), float(recipe.std)


def normal_cursor(narrow_groups: _Groups, recipe: Normal, job: Job) -> Cursor:
    """Returns the cursor. `narrow_groups` is the kernel for the dtypes of up to 32 bits."""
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
    """The source for 16 or more elements. Each group of 16 fractions makes 8 pairs of values.

    If the size is not a multiple of 16, torch recomputes the last 16 elements from new words. So the last complete
    group and the elements after it form one longer group, called the ending. The twister stays at the start of a group
    until all of that group has been read.
    """

    can_jump = True

    def __init__(self, recipe: Normal, twister: SpareTwister, groups: _Groups) -> None:
        self.bits = twister
        self.dtype = recipe.dtype.dtype
        self._groups = groups
        self._arguments = bell_of(recipe), recipe.dtype.code, recipe.dtype.itemsize
        self._words_each = 2 if recipe.dtype is DType.FLOAT64 else 1
        self._size = size = recipe.size
        ragged = size % GROUP
        self._ending = size - ragged - GROUP if ragged else size
        unused = 0 if recipe.dtype.itemsize == 2 else ragged  # 16-bit types draw nothing for the ragged end
        self.words = (size - ragged + unused + GROUP if ragged else size) * self._words_each
        """The number of words that the complete tensor takes."""
        self.index = 0
        self._drawn = 0

    def produce(self, out: Array) -> None:
        while out.size:
            count = min(out.size, self._ending - self.index) // GROUP * GROUP
            if count > 0 and not self.index % GROUP:
                self._convert(self._draw(count * self._words_each), out[:count])
            else:
                count = self._produce_in_group(out)
            self.index += count
            out = out[count:]

    def _produce_in_group(self, out: Array) -> int:
        """Writes elements up to the end of the current group, and returns their number."""
        first, group_words = self._group_start(), GROUP * self._words_each
        end = self._size if first == self._ending else first + GROUP
        count = min(out.size, end - self.index)
        draw = self._draw if self.index + count == end else self.bits.copy().draw
        words = draw(self.words - self._drawn if first == self._ending else group_words)
        values = np.empty(2 * GROUP, self.dtype)
        self._convert(np.concatenate((words[:group_words], words[-group_words:])), values)
        values[end - first - GROUP : end - first] = values[GROUP:]
        out[:count] = values[self.index - first :][:count]
        return count

    def _group_start(self) -> int:
        return min(self.index - self.index % GROUP, self._ending)

    def _draw(self, count: int) -> Array:
        self._drawn += count
        return self.bits.draw(count)

    def _convert(self, words: Array, out: Array) -> None:
        unchecked(self._groups)(words, *self._arguments, out.view(np.uint8))

    def skip(self, count: int) -> None:
        self.index += count
        drawn = self.words if self.index == self._size else self._group_start() * self._words_each
        self.bits.discard(drawn - self._drawn)
        self._drawn = drawn


class _Truncated(Source[SpareTwister]):
    """The source for a truncated normal.

    Torch redraws the complete tensor until every element has had a value inside the bounds. Here each of those rounds
    has its own source, and is drawn only where it is needed.

    A generator's next state depends on the number of rounds, and so on every element. So with a generator, this source
    cannot jump.
    """

    step = block = 2**15

    def __init__(self, first: _Grouped, truncation: Truncation, counts_rounds: bool) -> None:
        self._rounds = [first]
        self._truncation = truncation
        self.dtype = first.dtype
        self.can_jump = not counts_rounds

    def produce(self, out: Array) -> None:
        start, numbers = self._rounds[0].index, itertools.count()
        before = self._rounds[0]  # the most recently drawn round, at its position before the draw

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
        if count >= SHORTEST_JUMP:  # recreating the later rounds is then faster
            del self._rounds[1:]
        return self._rounds[0].skip(count)

    def fork(self) -> _Truncated:
        return _Truncated(self._rounds[0].fork(), self._truncation, counts_rounds=False)

    def state(self) -> bytes:
        last = self._rounds[-1]
        last.skip(self._rounds[0].index - last.index)
        return last.state()


class _Paired(Source[SpareTwister]):
    """The source for fewer than 16 elements. It computes the complete tensor at once, in pairs of float64."""

    can_jump = True

    def __init__(self, recipe: Normal, twister: SpareTwister, truncation: Truncation | None) -> None:
        self._recipe = recipe
        self.bits = twister
        self._truncation = truncation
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
