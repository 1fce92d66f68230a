"""Puts the device source together, and turns a plan's constants into its kernels' arguments."""

from __future__ import annotations

import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.kernels import parameters as constants
from tensorgen_server.kernels.parameters import Bell, FloatGrid, Grid, IntegerRange, Key, Parameters, Segments
from tensorgen_server.kernels.reference.operations import round_keys, small_shuffle

NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")

_FIELDS = 14
_LAUNCH = struct.Struct(f"<{10 + _FIELDS}q")
_BELL = struct.Struct("<10d2qf4xf4x")


def _initialiser(values: Any, suffix: str) -> str:
    if isinstance(values, float):
        return values.hex() + suffix
    return "{" + ", ".join(_initialiser(value, suffix) for value in values) + "}"


def program(has_normal: bool = True) -> str:
    """The whole source. Normal needs float64 and subnormal floats; everything else is integer arithmetic."""
    defines = {
        "HAS_NORMAL": int(has_normal),
        "PHILOX_ROUNDS": constants.PHILOX_ROUNDS,
        **{f"PHILOX_M{at}": f"{value}u" for at, value in enumerate(constants.PHILOX_MULTIPLIERS)},
        **{f"PHILOX_W{at}": f"{value}u" for at, value in enumerate(constants.PHILOX_INCREMENTS)},
        **{f"FEISTEL_M{at}": f"{value}u" for at, value in enumerate(constants.FEISTEL_MULTIPLIERS)},
        **{f"ROOT_HALF_{8 * size}": bits for size, bits in constants.ROOT_HALF_BITS.items()},
        "SMALL_SHUFFLE": constants.SMALL_SHUFFLE,
        "LN2": constants.LN2.hex(),
    }
    tables = [
        f"CONSTANT {kind} {name.upper()}_{bits}{''.join(f'[{length}]' for length in np.shape(values))} = "
        f"{_initialiser(values, suffix)};"
        for kind, bits, suffix in (("float", 32, "f"), ("double", 64, ""))
        for name, values in constants.POLYNOMIALS[f"float{bits}"].items()
        if has_normal
    ]
    dialect, native = (Path(__file__).with_name(name).read_text() for name in ("dialect.h", "native.cl"))
    return "\n".join([*(f"#define {name} {value}" for name, value in defines.items()), dialect, *tables, native])


class Call(NamedTuple):
    """A kernel and what it takes from a plan."""

    kernel: str
    fields: tuple[int, ...]
    table: Array | None = None
    quad_kernel: str | None = None
    """A quicker one, for whole blocks of a contiguous stretch at an aligned address."""


def _linspace(segments: Segments, *_: object) -> Call:
    return Call("linspace", (len(segments.table) - 1,), segments.table)


def _uniform_floats(grid: FloatGrid, _: Key, dtype: DType) -> Call:
    span = grid.span % 2**64
    is_shift = span >> 33 and span.bit_count() == 1
    quads = "uniform_quads_shifted" if is_shift else "uniform_quads_scaled"
    fields = *grid, 65 - span.bit_length()
    has_quads = dtype is DType.FLOAT32 and grid.exponent >= -126
    return Call(f"uniform_floats_{1 + (dtype is DType.FLOAT64)}", fields, None, quads if has_quads else None)


def _uniform_integers(bounds: IntegerRange, *_: object) -> Call:
    return Call(f"uniform_integers_{bounds.words}", bounds)


def _randperm(grid: Grid, key: Key, _: DType) -> Call:
    return Call(
        "randperm", grid, small_shuffle(key, grid.n) if grid.n <= constants.SMALL_SHUFFLE else round_keys(key, grid)
    )


def _normal(bell: Bell, *_: object) -> Call:
    singles = (bell.mean, bell.std) if bell.words == 1 else (0.0, 0.0)
    return Call(f"normal_{bell.words}", struct.unpack(f"<{_FIELDS}q", _BELL.pack(*bell, *singles)))


_CALLS: dict[type, Callable[[Any, Key, DType], Call]] = {
    Segments: _linspace,
    FloatGrid: _uniform_floats,
    IntegerRange: _uniform_integers,
    Grid: _randperm,
    Bell: _normal,
}


def call_of(parameters: Parameters, key: Key, dtype: DType) -> Call:
    """The kernel for a plan."""
    return _CALLS[type(parameters)](parameters, key, dtype)


def pack_launch(position: int, count: int, contiguous: bool, dtype: DType, key: Key, fields: tuple[int, ...]) -> bytes:
    """The source's `Launch`."""
    layout = dtype.itemsize, dtype.precision * dtype.is_float, dtype.tiny_exponent
    return _LAUNCH.pack(position, count, contiguous, *layout, *key, *fields, *[0] * (_FIELDS - len(fields)))
