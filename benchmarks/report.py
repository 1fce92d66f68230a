"""Rows as Markdown tables and as a chart."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.measure import Row


def table(rows: Sequence[Row]) -> str:
    """One section."""
    if rows[0].ratio is None:
        lines = ["Case | Result", "--- | ---", *(f"{row.case} | {row.ours}" for row in rows)]
    else:
        lines = ["Case | Time | Peer | Its time | Ratio | Target", "--- | ---: | --- | ---: | ---: | ---"]
        for row in rows:
            target = "" if row.target is None else f"{row.target:.3g}x{' **missed**' * _is_missed(row)}"
            lines.append(f"{row.case} | {row.ours} | {row.peer} | {row.theirs} | {row.ratio:.2f}x | {target}")
    return "\n".join(f"| {line} |" for line in lines)


def _is_missed(row: Row) -> bool:
    return (row.ratio or 0) < (row.target or 0)


def update_page(page: Path, section: str, text: str) -> None:
    """Replaces what stands between a section's two markers."""
    marker = f"<!-- bench:{section} -->"
    page.write_text(re.sub(f"(?s){marker}.*{marker}", lambda _: f"{marker}\n{text}\n{marker}", page.read_text()))


def draw_chart(path: Path, sections: Mapping[str, Sequence[Row]]) -> None:
    """A bar for each comparison that has a target, from the peer's speed to ours."""
    import matplotlib
    from matplotlib.figure import Figure

    rows = [(name, row) for name, section in sections.items() for row in section if row.target is not None][::-1]
    figure = Figure(figsize=(10, 0.3 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    labels = [f"{name}: {row.case} / {row.peer}".replace("`", "") for name, row in rows]
    ratios = [row.ratio or 0 for _, row in rows]
    colours = ["#c8553d" if _is_missed(row) else "#2a7f9e" for _, row in rows]
    axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.scatter([row.target for _, row in rows], labels, marker="|", s=180, color="black", label="target", zorder=3)
    for place, (ratio, (_, row)) in enumerate(zip(ratios, rows, strict=True)):
        axes.text(max(ratio, row.target or 0, 1) * 1.05, place, f"{ratio:.3g}x", va="center")
    axes.set(xscale="log", xlim=(0.6, 45), ylim=(-0.7, len(rows) - 0.3), xlabel="times the peer's speed")
    axes.set_xticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
    axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tensorgen"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
