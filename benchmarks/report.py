"""Rows as Markdown tables and as a chart."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import Row


def table(rows: Sequence[Row]) -> str:
    """One section."""
    if not any(row.peer for row in rows):
        lines = ["Case | Result", "--- | ---", *(f"{row.case} | {row.ours}" for row in rows)]
    elif all(row.ratio is None for row in rows):
        lines = ["Case | Result | Peer | Its result", "--- | --- | --- | ---", *(" | ".join(row[:4]) for row in rows)]
    else:
        lines = ["Case | Time | Peer | Its time | Ratio", "--- | ---: | --- | ---: | ---:"]
        for row in rows:
            ratio = "" if row.ratio is None else f"{row.ratio:.2f}x"
            lines.append(f"{row.case} | {row.ours} | {row.peer} | {row.theirs} | {ratio}")
    return "\n".join(f"| {line} |" for line in lines)


def update_page(page: Path, section: str, text: str) -> None:
    """Replaces what stands between a section's two markers."""
    marker = f"<!-- bench:{section} -->"
    page.write_text(re.sub(f"(?s){marker}.*{marker}", lambda _: f"{marker}\n{text}\n{marker}", page.read_text()))


def draw_chart(path: Path, rows: Sequence[Row]) -> None:
    """A bar for each comparison, from the peer's speed to ours."""
    import matplotlib
    from matplotlib.figure import Figure

    ratios = {f"{row.case} / {row.peer}".replace("`", ""): row.ratio for row in rows[::-1] if row.ratio}
    figure = Figure(figsize=(10, 0.3 * len(ratios) + 1), layout="constrained")
    axes = figure.subplots()
    colours = ["#c8553d" if ratio < 1 else "#2a7f9e" for ratio in ratios.values()]
    axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colours)
    for place, ratio in enumerate(ratios.values()):
        axes.text(max(ratio, 1) * 1.05, place, f"{ratio:.2f}x", va="center")
    axes.set(xscale="log", xlim=(0.2, 30), ylim=(-0.7, len(ratios) - 0.3), xlabel="times the peer's speed")
    axes.set_xticks([0.2, 0.5, 1, 2, 5, 10, 20], ["0.2", "0.5", "1", "2", "5", "10", "20"])
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tensorgen"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
