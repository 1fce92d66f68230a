"""1,000 events among four replicas. It needs nginx."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from benchmarks.fleet import chaos
from benchmarks.measure import Row, duration


def rows() -> Iterator[Row]:
    outcome = chaos.run(1000, seed=0)
    yield Row("events", ", ".join(f"{count} {event}" for event, count in sorted(outcome.events.items())))
    for way in sorted({way for way, _, _ in outcome.calls}):
        sizes, seconds = zip(*(call[1:] for call in outcome.calls if call[0] == way), strict=True)
        result = f"{len(sizes):,} calls, {sum(sizes) / 1e9:.0f} GB; the longest took {duration(max(seconds))}"
        yield Row(f"through {way}", result)
    print(*outcome.failures, sep="\n", file=sys.stderr)
    yield Row("failed calls", str(len(outcome.failures)))
    yield Row("wrong bytes", str(sum(outcome.wrong_bytes)))
