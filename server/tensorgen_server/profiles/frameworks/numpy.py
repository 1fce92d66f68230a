"""NumPy's default_rng, through its own PCG64, and its RandomState."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument, Unsupported
from tensorgen.values.recipes import Linspace, Randperm, Uniform
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.kernels.arrays import Integers
from tensorgen_server.kernels.frameworks import shuffles
from tensorgen_server.kernels.frameworks import uniform as kernels
from tensorgen_server.profiles.bounds import check_in_range, check_ordered
from tensorgen_server.profiles.cursors.mapped import MappedCursor
from tensorgen_server.profiles.cursors.sequential import Source, sequential_cursor
from tensorgen_server.profiles.declaration import NO_ENDPOINT, Framework, Operation
from tensorgen_server.profiles.frameworks.casts import span_of
from tensorgen_server.profiles.frameworks.fisher_yates import Rule, shuffle_cursor
from tensorgen_server.profiles.frameworks.twister import Twister, TwisterSource, bad_state, converter

_PCG_STATE = struct.Struct("<16s?I")


class _Pcg:
    """PCG64. Its state is 128 bits and the unused half of the last 32-bit draw; the increment comes from the seed."""

    def __init__(self, seed: int, state: bytes | None) -> None:
        self._bits = np.random.PCG64(seed)
        self.generator = np.random.Generator(self._bits)
        if state:
            if len(state) != _PCG_STATE.size:
                raise bad_state(state)
            position, has_half, half = _PCG_STATE.unpack(state)
            self._restore(int.from_bytes(position, "little"), has_half, half)

    def _restore(self, position: int | None, has_half: int, half: int) -> None:
        state = self._bits.state
        if position is not None:
            state["state"]["state"] = position
        state["has_uint32"], state["uinteger"] = int(has_half), half
        self._bits.state = state

    def draw(self, count: int) -> Array:
        """32-bit draws."""
        return self.generator.integers(2**32, size=count, dtype=np.uint32)

    def jump(self, count: int) -> None:
        """Passes over 64-bit draws, which leave the unused half alone."""
        before = self._bits.state
        self._bits.advance(count)
        self._restore(None, before["has_uint32"], before["uinteger"])

    def jump_halves(self, count: int) -> None:
        """Passes over at least one 32-bit draw."""
        count -= self._bits.state["has_uint32"]
        self._bits.advance(count // 2)
        self.draw(count % 2)

    def state(self) -> bytes:
        state = self._bits.state
        has_half = state["has_uint32"]
        return _PCG_STATE.pack(state["state"]["state"].to_bytes(16, "little"), has_half, has_half and state["uinteger"])


class _PcgSource(Source):
    draws_per_skip = 0

    def __init__(self, pcg: _Pcg, dtype: DType, low: float, span: float) -> None:
        self._pcg, self._dtype, self._low, self._span = pcg, dtype, low, span

    def produce(self, out: Array) -> None:
        self._pcg.generator.random(out=out, dtype=out.dtype)
        if (self._low, self._span) != (0, 1):
            kernels.stretch(out, self._low, self._span)

    def skip(self, count: int) -> None:
        (self._pcg.jump if self._dtype is DType.FLOAT64 else self._pcg.jump_halves)(count)

    def state(self) -> bytes:
        return self._pcg.state()


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    low, high = float(recipe.low), float(recipe.high)
    check_ordered(low, high)
    if recipe.dtype is DType.FLOAT32 and (low, high) != (0, 1):
        field, value = ("low", low) if low else ("high", high)
        raise Unsupported.about(field, value, "0 to 1 for float32 in profile numpy; float64 takes any bounds")
    span = span_of("high", low, high, DType.FLOAT64)
    return sequential_cursor(job, _PcgSource(_Pcg(recipe.seed, job.state), recipe.dtype, low, span))


def _legacy_uniform(recipe: Uniform, job: Job) -> Cursor:
    low, high = float(recipe.low), float(recipe.high)
    convert = converter(kernels.numpy_legacy, (low, span_of("high", low, high, recipe.dtype), low, high), recipe.dtype)
    return sequential_cursor(job, TwisterSource(Twister.mt32(recipe.seed, job.state), 2, convert))


def _permutation(engine: Callable[[int, bytes | None], _Pcg | Twister], recipe: Randperm, job: Job) -> Cursor:
    words = engine(recipe.seed, job.state)
    return shuffle_cursor(job, Rule(range(recipe.n - 1, 0, -1), shuffles.numpy_partners), words.draw, words.state)


def _linspace(recipe: Linspace, job: Job) -> Cursor:
    dtype, start, stop = recipe.dtype, float(recipe.start), float(recipe.stop)
    span, steps = span_of("stop", start, stop, DType.FLOAT64), recipe.num - recipe.endpoint

    def values(indices: Integers) -> Array:
        counts = indices.astype(np.float64)
        if steps <= 0:
            line = counts * span + start
        else:
            with np.errstate(over="ignore"):  # only at the end point, which is replaced
                line = (counts * (span / steps) if span / steps else counts / float(steps) * span) + start
            line[indices == (steps if recipe.endpoint else -1)] = stop
        return line if dtype.is_float else np.floor(line)

    ends = values(np.array([0, max(recipe.num - 1, 0)])).tolist()
    for field, given, end in zip(("start", "stop"), (recipe.start, recipe.stop), ends, strict=True):
        if math.isinf(end):
            raise InvalidArgument.about(field, given, f"one whose elements fit {dtype}")
        check_in_range(field, end, dtype)
    return MappedCursor(job, lambda indices, out: np.copyto(out, values(indices), "unsafe"))


_LINSPACE = Operation(_linspace, tuple(dtype for dtype in DType if dtype is not DType.BFLOAT16), (NO_ENDPOINT,))

NUMPY = Framework(
    version="numpy 2.4.6",
    operations={
        "linspace": _LINSPACE,
        "uniform": Operation(_uniform, (DType.FLOAT32, DType.FLOAT64)),
        "randperm": Operation(functools.partial(_permutation, _Pcg), (DType.INT64,)),
    },
    quirks="The default dtype is float64. float32 is `random(dtype=float32)`, on 0..1 only. `high` can appear. "
    "Linspace is computed in float64, and integers take its floor.",
)

NUMPY_LEGACY = Framework(
    version="numpy 2.4.6",
    operations={
        "linspace": _LINSPACE,
        "uniform": Operation(_legacy_uniform, (DType.FLOAT64,)),
        "randperm": Operation(functools.partial(_permutation, Twister.mt32), (DType.INT64,)),
    },
    quirks="The default dtype is float64. Seeds are below 2**32. `high` can appear, and reversed bounds are accepted.",
)
