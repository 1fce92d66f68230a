"""A mixture's weights, which may change at given positions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from tensorgen.values.arguments import MAX_ELEMENTS, Array, as_whole
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.numbers import Numbers, as_weights, gather_numbers
from tensorgen.values.steps import finish

MAX_STAGES = 1000

WeightsLike: TypeAlias = ArrayLike | Mapping[Any, ArrayLike]
"""A list, array or tensor of weights, or a mapping from positions to the weights that start there."""


@dataclass(frozen=True)
class Schedule(Mapping[int, Array]):
    """Maps the position where each stage starts to the stage's weights. It has at least two stages."""

    starts: tuple[int, ...]
    weights: Numbers
    """The weights of all stages, concatenated."""

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[int]:
        return iter(self.starts)

    def __getitem__(self, start: int) -> Array:
        if start not in self.starts:
            raise KeyError(start)
        row: Array = stages_of(self)[1][self.starts.index(start)]
        return row


def stages_of(weights: Numbers | Schedule) -> tuple[tuple[int, ...], Array]:
    """Returns the start of each stage, and a matrix with a row of weights for each."""
    if isinstance(weights, Schedule):
        return weights.starts, weights.weights.array.reshape(len(weights), -1)
    return (0,), weights.array[None]


def as_schedule(value: object, sources: int) -> Numbers | Schedule:
    """Checks a list of weights, or a mapping from positions to such lists. A single stage becomes plain weights."""
    if isinstance(value, Schedule):
        _check_width("weights", stages_of(value)[1].shape[1], sources)
        return value
    if not isinstance(value, Mapping):
        weights = as_weights(value)
        _check_width("weights", len(weights), sources)
        return weights
    _check_stage_count(len(value))
    stages = sorted(((_start_of(key), row) for key, row in value.items()), key=lambda stage: stage[0])
    starts = [start for start, _ in stages]
    _check_starts(starts)
    rows = (_row_of(start, row, sources) for start, row in stages)
    weights = finish(gather_numbers("weights", len(stages) * sources, rows))
    return Schedule(tuple(starts), weights) if len(stages) > 1 else weights


def from_flat(starts: Sequence[int], flat: object) -> Numbers | Schedule:
    """Checks a schedule in the form that a request has: all the starts, and then all the weights."""
    _check_stage_count(len(starts))
    _check_starts(starts)
    weights = as_weights(flat)
    if len(weights) % len(starts):
        expected = f"equally many for each of the {len(starts)} starts"
        raise InvalidArgument.about("weights", f"{len(weights):,} numbers", expected)
    has_weight = weights.array.reshape(len(starts), -1).max(axis=1) > 0
    if not has_weight.all():
        raise InvalidArgument.about(f"weights[{starts[int(has_weight.argmin())]}]", "all 0", "at least one above 0")
    return Schedule(tuple(starts), weights) if len(starts) > 1 else weights


def _start_of(key: object) -> int:
    """Returns the position that a schedule's key names. Keys from JSON and TOML are strings."""
    try:
        exact = Decimal(key) if isinstance(key, str) else None
        if exact is not None and 0 <= exact <= MAX_ELEMENTS and exact == int(exact):
            return int(exact)
        return as_whole("weights", key)
    except (InvalidOperation, InvalidArgument):
        expected = f"a schedule whose keys are positions, from 0 to {MAX_ELEMENTS}"
        raise InvalidArgument.about("weights", key, expected) from None


def _row_of(start: int, row: object, sources: int) -> Array:
    try:
        weights = as_weights(row)
    except InvalidArgument as error:
        raise error.renamed("weights", f"weights[{start}]") from None
    _check_width(f"weights[{start}]", len(weights), sources)
    return weights.array


def _check_width(name: str, width: int, sources: int) -> None:
    if width != sources:
        raise InvalidArgument.about(name, f"{width:,} numbers", f"{sources:,}, as in sizes")


def _check_stage_count(count: int) -> None:
    if not 1 <= count <= MAX_STAGES:
        raise InvalidArgument.about("weights", f"{count:,} stages", f"1 to {MAX_STAGES:,} of them")


def _check_starts(starts: Sequence[int]) -> None:
    if starts[0] != 0:
        raise InvalidArgument.about("weights", f"a schedule that starts at {starts[0]}", "one that starts at 0")
    for earlier, start in itertools.pairwise(starts):
        if start <= earlier:
            expected = f"a stage that starts after the one before it, at {earlier}"
            raise InvalidArgument.about(f"weights[{start}]", f"a stage at {start}", expected)
