"""The long lists of numbers that a recipe can hold: weights, and the sizes of sources or shards."""

from __future__ import annotations

import functools
import hashlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorgen.values.arguments import MAX_ELEMENTS, Array, Number, as_number, as_whole
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.steps import Steps, finish, parts

KINDS: dict[str, np.dtype[Any]] = {"weights": np.dtype("<f8"), "sizes": np.dtype("<i8")}
MOST = {"weights": 2**30, "sizes": 1_000_000}

_SHOWN = 8


@dataclass(frozen=True, repr=False)
class Numbers:
    """Finite numbers that are not negative, in a read-only array. Two are compared by their digests, in no time."""

    name: str
    digest: bytes
    array: Array = field(compare=False)
    greatest: Number = field(compare=False)

    @functools.cached_property
    def positives(self) -> int:
        """How many are above 0."""
        return int(np.count_nonzero(self.array > 0))

    @functools.cached_property
    def total(self) -> int:
        """The sum of sizes. Their halves are summed apart, so that nothing overflows."""
        return (int((self.array >> 32).sum()) << 32) + int((self.array & 0xFFFFFFFF).sum())

    def __len__(self) -> int:
        return self.array.size

    def __getitem__(self, key: Any) -> Any:
        return self.array[key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.array.astype(dtype or self.array.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        return repr(self.array.tolist()) if len(self) <= _SHOWN else f"<{len(self):,} {self.name} {self.digest.hex()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_numbers, (self.name, self.array)


def as_numbers(name: str, value: Any) -> Numbers:
    """Weights or sizes, from a sequence, an array or a tensor. They are copied."""
    if isinstance(value, Numbers) and value.name == name:
        return value
    if hasattr(value, "is_floating_point"):  # torch's, which NumPy takes only from the host and without a gradient
        value = (value.float() if value.is_floating_point() and value.element_size() < 4 else value).detach().cpu()
    try:
        given = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        given = np.empty(())
    if given.ndim != 1:
        raise InvalidArgument.about(name, value, "a flat list or array of numbers")
    _check_count(name, given.size)
    if given.dtype.kind not in ("biuf" if name == "weights" else "i"):
        read = as_number if name == "weights" else as_whole
        given = np.array([read(f"{name}[{at}]", each) for at, each in enumerate(value)], KINDS[name])
    return finish(gather_numbers(name, given.size, (given[part] for part in parts(given.size))))


def gather_numbers(name: str, count: int, pieces: Iterable[Array]) -> Steps[Numbers]:
    """Checks and copies `count` numbers that come in pieces. Each piece is one step."""
    _check_count(name, count)
    array, digest, done, greatest = np.empty(count, KINDS[name]), hashlib.sha256(), 0, 0
    for piece in pieces:
        placed = array[done : done + piece.size]
        placed[:] = piece
        low, high = placed.min(initial=0).item(), placed.max(initial=0).item()
        if not (low >= 0 and high <= sys.float_info.max):
            at = int(((placed >= 0) & (placed <= sys.float_info.max)).argmin())
            raise InvalidArgument.about(f"{name}[{done + at}]", placed[at].item(), "a finite number, 0 or more")
        placed += 0  # makes -0.0 0.0
        digest.update(placed.data)
        done, greatest = done + piece.size, max(greatest, high)
        yield
    array.flags.writeable = False
    return Numbers(name, digest.digest(), array, greatest)


def _check_count(name: str, count: int) -> None:
    if not 1 <= count <= MOST[name]:
        raise InvalidArgument.about(name, f"{count:,} numbers", f"1 to {MOST[name]:,} of them")


def as_weights(value: object) -> Numbers:
    """Weights of which at least one is above zero."""
    weights = as_numbers("weights", value)
    if not weights.greatest:
        raise InvalidArgument.about("weights", "all 0", "at least one above 0")
    return weights


def as_sizes(value: object, most: int = MOST["sizes"]) -> Numbers:
    """Returns up to `most` sizes whose sum fits in int64."""
    sizes = as_numbers("sizes", value)
    if len(sizes) > most:
        raise InvalidArgument.about("sizes", f"{len(sizes):,} numbers", f"1 to {most:,} of them")
    if sizes.total > MAX_ELEMENTS:
        raise InvalidArgument.about("sizes", f"{sizes.total} in all", f"at most {MAX_ELEMENTS}")
    return sizes
