"""Describes a tensor in a few lines."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tensorgen import Header
from tensorgen.values.arguments import Array
from tensorgen_server.formats import json_values

_SAMPLE = 2**24
"""The statistics cover at most this many elements, from the start."""

_HEAD = 8
_BINS = 10
_BAR = 40


def summarise(header: Header, chunks: Iterable[Array]) -> dict[str, Any]:
    """Returns statistics and a histogram, and also the hash and the values if the tensor is small enough."""
    size = math.prod(header.shape)
    sample = np.empty(min(size, _SAMPLE), header.dtype)
    count = 0
    for chunk in chunks:
        sample[count : count + chunk.size] = chunk[: sample.size - count]
        count += chunk.size
        if sample.size < size and count >= sample.size:  # otherwise read on: the stream may end in an error
            break
    exact = json_values.widened(sample)
    return {
        "size": size,
        "summarised": sample.size,
        "head": json_values.listed(exact[:_HEAD]),
        **(_statistics(exact) if size and np.isfinite(exact).all() else {}),
        "sha256": hashlib.sha256(sample.view(np.uint8).data).hexdigest() if sample.size == size else None,
        "values": json_values.listed(exact.reshape(header.shape)) if 0 < size <= json_values.MAX_VALUES else None,
    }


def _statistics(values: Array) -> dict[str, Any]:
    low = values.min().item()
    high = values.max().item()
    # Scale to [0, 1], so that huge values do not overflow and nearly equal ones keep their digits.
    if isinstance(low, int):
        bins = min(_BINS, high - low + 1)
        half_span = (high - low) / 2
        scaled = (values.astype(np.int64) - np.int64(low)).view(np.uint64) / float(high - low or 1)
    else:
        bins = _BINS if high > low else 1
        half_span = high / 2 - low / 2
        scaled = (values / 2 - low / 2) / (half_span or 1)
    counts, edges = np.histogram(scaled, bins, (0, 1))
    *edges_found, mean = ((low / 2 + at * half_span) * 2 for at in (*edges.tolist(), float(scaled.mean())))
    histogram = {"edges": edges_found, "counts": counts.tolist()}
    return {"min": low, "max": high, "mean": mean, "std": float(scaled.std()) * 2 * half_span, "histogram": histogram}


def _formatted(value: float | str) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def as_text(facts: Mapping[str, Any]) -> str:
    """Formats a tensor's description and summary as lines of text."""
    seed = "" if facts["seed"] is None else f", seed {facts['seed']}"
    lines = ["{operation} {dtype} {shape}, profile {profile}".format_map(facts) + f"{seed}, on {facts['device']}"]
    if "output" in facts:
        lines.append(f"wrote {facts['bytes']:,} bytes to {facts['output']}")
    if facts.get("head"):
        lines.append(f"[{', '.join(map(_formatted, facts['head']))}{', ...' if facts['size'] > _HEAD else ''}]")
    if "histogram" in facts:
        if facts["summarised"] < facts["size"]:
            lines.append(f"of the first {facts['summarised']:,} elements only:")
        lines.append("  ".join(f"{name} {_formatted(facts[name])}" for name in ("min", "max", "mean", "std")))
        edges = facts["histogram"]["edges"]
        counts = facts["histogram"]["counts"]
        for edge, count in zip(edges, counts, strict=False):
            lines.append(f"{edge:>12.5g} |{'#' * math.ceil(_BAR * count / max(counts)):<{_BAR}} {count:,}")
    if facts.get("sha256"):
        lines.append(f"sha256 {facts['sha256']}")
    return "\n".join(lines)
