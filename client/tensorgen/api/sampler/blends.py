"""Saves a mixture's datasets and weights in its state, and checks that another mixture can continue that state."""

from __future__ import annotations

import bisect
import hashlib
import json
from typing import NamedTuple

import numpy as np

from tensorgen.api.sampler.shards import summary_of
from tensorgen.values.arguments import Array, as_whole
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.numbers import Numbers, as_sizes
from tensorgen.values.schedules import Schedule, as_schedule, stages_of

_NO_SHARDS = summary_of(None)


class Blend(NamedTuple):
    """Holds everything that decides a mixture's order, except the seed."""

    sizes: Numbers
    weights: Numbers | Schedule
    shards: dict[int, str]
    """The summary of each dataset that is read by its shards."""
    window: int
    offset: int
    """The position in the mixture at which epoch 0 starts."""

    def to_text(self) -> str:
        """Returns the JSON that a state holds."""
        starts, rows = stages_of(self.weights)
        schedule = dict(zip(starts, rows.tolist(), strict=True))
        return json.dumps(self._asdict() | {"sizes": self.sizes.array.tolist(), "weights": schedule})

    @classmethod
    def from_text(cls, text: str) -> Blend:
        """Reads what `to_text` wrote."""
        try:
            saved = json.loads(text)
            sizes = as_sizes(saved["sizes"])
            shards = {int(dataset): summary for dataset, summary in saved["shards"].items()}
            offset = as_whole("offset", saved["offset"], -(2**63))
            return cls(sizes, as_schedule(saved["weights"], len(sizes)), shards, saved["window"], offset)
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
            raise InvalidArgument.about("state.weights", text, "what state_dict() wrote: is it damaged?") from None

    def from_digest(self, digest: object) -> Blend:
        """Returns the blend of a version 1 state, which holds only a digest of the sizes and weights.

        The saved blend must be this one's first datasets with their initial weights, so each such prefix is tried.
        """
        first_stage = stages_of(self.weights)[1][0]
        sizes = hashlib.sha256()
        weights = hashlib.sha256()
        for last in range(len(self.sizes)):
            sizes.update(self.sizes[last : last + 1].data)
            weights.update(first_stage[last : last + 1].data)
            if hashlib.sha256(sizes.digest() + weights.digest()).hexdigest() == digest:
                count = last + 1
                return Blend(as_sizes(self.sizes[:count]), as_schedule(first_stage[:count], count), {}, self.window, 0)
        raise InvalidArgument(
            f"state.weights: the state's sizes or weights differ from this sampler's, which are {self.sizes!r} and, "
            f"at position 0, {as_schedule(first_stage, len(self.sizes))!r}. A version 1 state does not list its own",
            field="state.weights",
        )

    def check_continues(self, saved: Blend, position: int) -> None:
        """Raises InvalidArgument if the blends differ in a dataset that both have, or in a weight before `position`."""
        shared = min(len(self.sizes), len(saved.sizes))
        if (at := _first_difference(saved.sizes[:shared], self.sizes[:shared])) is not None:
            raise _differs("sizes", f"dataset {at} has {saved.sizes[at]:,} samples", f"{self.sizes[at]:,}")
        for at in sorted(dataset for dataset in {*self.shards, *saved.shards} if dataset < shared):
            theirs = saved.shards.get(at, _NO_SHARDS)
            ours = self.shards.get(at, _NO_SHARDS)
            if saved.window != self.window:
                raise _differs("window", f"the window is {saved.window}", str(self.window))
            if theirs != ours:
                raise _differs("shards", f"dataset {at} is read by {theirs}", f"by {ours}")
        width = max(len(self.sizes), len(saved.sizes))
        for start in sorted({*stages_of(self.weights)[0], *stages_of(saved.weights)[0]}):
            if start >= max(position, 1):
                return
            then = saved._weights_at(start, width)
            now = self._weights_at(start, width)
            if (at := _first_difference(then, now)) is not None:
                advice = f". The state is at position {position:,}, so new weights can start there or later"
                raise _differs(
                    "weights", f"dataset {at} has the weight {then[at]} at position {start:,}", str(now[at]), advice
                )

    def _weights_at(self, position: int, width: int) -> Array:
        starts, rows = stages_of(self.weights)
        return np.pad(rows[bisect.bisect_right(starts, position) - 1], (0, width - len(self.sizes)))


def _first_difference(left: Array, right: Array) -> int | None:
    differs = left != right
    return int(differs.argmax()) if differs.any() else None


def _differs(name: str, saved: str, own: str, advice: str = "") -> InvalidArgument:
    return InvalidArgument(
        f"state.{name}: {saved} in the state, and {own} in this sampler{advice}", field=f"state.{name}"
    )
