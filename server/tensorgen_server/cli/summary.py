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
    """Statistics and a histogram; the hash and the values too, where the tensor is small enough."""
    size = math.prod(header.shape)
    sample, count = np.empty(min(size, _SAMPLE), header.dtype), 0
    for chunk in chunks:
        sample[count : count + chunk.size] = chunk[: sample.size - count]
        count += chunk.size
        if sample.size < size and count >= sample.size:  # a whole tensor is read to its end, which may be an error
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
    least, most = values.min().item(), values.max().item()
    # As shares of the range, so that neither huge nor nearly equal values overflow or lose their digits.
    if isinstance(least, int):
        bins, half_span = min(_BINS, most - least + 1), (most - least) / 2
        shares = (values.astype(np.int64) - np.int64(least)).view(np.uint64) / float(most - least or 1)
    else:
        bins, half_span = _BINS if most > least else 1, most / 2 - least / 2
        shares = (values / 2 - least / 2) / (half_span or 1)
    counts, edges = np.histogram(shares, bins, (0, 1))
    *edges_found, mean = ((least / 2 + share * half_span) * 2 for share in (*edges.tolist(), float(shares.mean())))
    histogram = {"edges": edges_found, "counts": counts.tolist()}
    return {"min": least, "max": most, "mean": mean, "std": float(shares.std()) * 2 * half_span, "histogram": histogram}


def _shown(value: float | str) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def as_text(facts: Mapping[str, Any]) -> str:
    """The facts, for a person."""
    seed = "" if facts["seed"] is None else f", seed {facts['seed']}"
    lines = ["{operation} {dtype} {shape}, profile {profile}".format_map(facts) + f"{seed}, on {facts['device']}"]
    if "output" in facts:
        lines.append(f"wrote {facts['bytes']:,} bytes to {facts['output']}")
    if facts.get("head"):
        lines.append(f"[{', '.join(map(_shown, facts['head']))}{', ...' * (facts['size'] > _HEAD)}]")
    if "histogram" in facts:
        if facts["summarised"] < facts["size"]:
            lines.append(f"of the first {facts['summarised']:,} elements only:")
        lines.append("  ".join(f"{name} {_shown(facts[name])}" for name in ("min", "max", "mean", "std")))
        edges, counts = facts["histogram"]["edges"], facts["histogram"]["counts"]
        for edge, count in zip(edges, counts, strict=False):
            lines.append(f"{edge:>12.5g} |{'#' * math.ceil(_BAR * count / max(counts)):<{_BAR}} {count:,}")
    if facts.get("sha256"):
        lines.append(f"sha256 {facts['sha256']}")
    return "\n".join(lines)
