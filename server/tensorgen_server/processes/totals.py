"""Combines the metrics of several processes into those of one server."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from prometheus_client import Metric
from prometheus_client.samples import Sample

_NOT_SUMMED: dict[str, Callable[[Iterable[float]], float]] = {
    # Each process sees the whole of these.
    "tensorgen_build_info": max,
    "tensorgen_streams": max,
    "tensorgen_streams_limit": max,
    "tensorgen_memory_reserved_bytes": max,
    "tensorgen_memory_limit_bytes": max,
    "tensorgen_device_healthy": min,
    "process_start_time_seconds": min,
}


def total(families: Iterable[Metric]) -> list[Metric]:
    """Merges metrics into one family for each name, with one sample for each set of labels."""
    totals: dict[str, tuple[Metric, dict[Any, Sample]]] = {}
    for family in families:
        _, samples = totals.setdefault(family.name, (Metric(family.name, family.documentation, family.type), {}))
        for sample in family.samples:
            key = sample.name, frozenset(sample.labels.items())
            combine: Any = min if sample.name.endswith("_created") else _NOT_SUMMED.get(sample.name, sum)
            values = [samples[key].value, sample.value] if key in samples else [sample.value]
            samples[key] = sample._replace(value=combine(values))
    for family, samples in totals.values():
        family.samples = list(samples.values())
    return [family for family, _ in totals.values()]


def lasting(families: Iterable[Metric]) -> list[Metric]:
    """Returns the metrics that still count after their process has died: all but the gauges."""
    return [family for family in families if family.type != "gauge"]
