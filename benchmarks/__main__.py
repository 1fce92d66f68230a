"""`python -m benchmarks [SECTION ...] [--write]`"""

from __future__ import annotations

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import report
from benchmarks.sections import run_section

_USUAL = ("loopback", "embedded", "one_thread", "training", "scaling", "soak", "pressure")
_SPECIAL = ("fleet", "chaos", "gpu")  # which need root, other programs or a card
_CHARTED = ("loopback", "embedded")
_DOCS = Path(__file__).parents[1] / "docs"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"{', '.join(_USUAL)} (the default); {', '.join(_SPECIAL)}"
    )
    parser.add_argument("--write", action="store_true", help="put the tables and the chart into docs/")
    options = parser.parse_args()
    if unknown := set(options.sections) - {*_USUAL, *_SPECIAL}:
        parser.error(f"no section {min(unknown)}")
    results = {}
    for name in options.sections or _USUAL:
        # A process for each, so that one section's thread pools and pinning do not touch the next.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[name] = process.submit(run_section, name).result()
        print(f"\n## {name}\n\n{report.table(results[name])}", flush=True)
        if options.write:
            report.update_page(_DOCS / "performance.md", name, report.table(results[name]))
    if options.write and all(name in results for name in _CHARTED):
        report.draw_chart(_DOCS / "performance.svg", {name: results[name] for name in _CHARTED})


if __name__ == "__main__":
    main()
