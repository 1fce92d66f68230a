"""The long lists of numbers that a recipe can hold: weights, and the sizes of sources or shards."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorgen.values.arguments import MAX_ELEMENTS, Array, Number, as_number, as_whole
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.locks import cached_property
from tensorgen.values.steps import Steps, finish, parts

KINDS: dict[str, np.dtype[Any]] = {"weights": np.dtype("<f8"), "sizes": np.dtype("<i8")}
MOST = {"weights": 2**30, "sizes": 1_000_000}

_SHOWN = 8


@dataclass(frozen=True, repr=False)
class Numbers:
    """Holds finite, non-negative numbers in a read-only array. Equality compares digests, in constant time."""

    name: str
    digest: bytes
    array: Array = field(compare=False)
    greatest: Number = field(compare=False)

    @cached_property
    def positives(self) -> int:
        """How many of the numbers are above 0."""
        return int(np.count_nonzero(self.array > 0))

    @cached_property
    def total(self) -> int:
        """The sum of integer sizes. The upper and lower 32 bits are summed separately, so that nothing overflows."""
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
    """Checks and copies weights or sizes from a sequence, an array or a torch tensor."""
    if isinstance(value, Numbers) and value.name == name:
        return value
    if hasattr(value, "is_floating_point"):  # a torch tensor, which NumPy reads only on the CPU and without grad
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
    """Checks and copies `count` numbers that arrive in pieces. Each piece is one step."""
    _check_count(name, count)
    array = np.empty(count, KINDS[name])
    digest = hashlib.sha256()
    done = greatest = 0
    for piece in pieces:
        placed = array[done : done + piece.size]
        placed[:] = piece
        low, high = placed.min(initial=0).item(), placed.max(initial=0).item()
        if not (low >= 0 and high <= sys.float_info.max):
            at = int(((placed >= 0) & (placed <= sys.float_info.max)).argmin())
            raise InvalidArgument.about(f"{name}[{done + at}]", placed[at].item(), "a finite number, 0 or more")
        placed += 0  # turns -0.0 into 0.0
        digest.update(placed.data)
        done += piece.size
        greatest = max(greatest, high)
        yield
    array.flags.writeable = False
    return Numbers(name, digest.digest(), array, greatest)


def _check_count(name: str, count: int) -> None:
    if not 1 <= count <= MOST[name]:
        raise InvalidArgument.about(name, f"{count:,} numbers", f"1 to {MOST[name]:,} of them")


def as_weights(value: object) -> Numbers:
    """Checks and copies weights, of which at least one must be above zero."""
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
