"""`python -m benchmarks [SECTION ...] [--write]`"""

from __future__ import annotations

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import report
from benchmarks.sections import run_section

_IN_PROCESS = ("embedded", "one_thread", "calls", "distributions", "profiles", "slices", "training", "shards")
_USUAL = ("loopback", *_IN_PROCESS, "models", "start", "scaling", "soak", "pressure")
_SPECIAL = ("fleet", "chaos", "gpu")  # which need root, other programs or a card
_CHARTED = "one_thread"
_EQUAL_PAGES = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4294967296"
"""NumPy asks for huge pages and the frameworks do not. With this all get them, and freed memory is used again."""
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
    for name in options.sections or _USUAL:
        os.environ["GLIBC_TUNABLES"] = _EQUAL_PAGES if name in _IN_PROCESS else ""
        # A process for each, so that one section's thread pools and pinning do not touch the next.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows = process.submit(run_section, name).result()
        print(f"\n## {name}\n\n{report.table(rows)}", flush=True)
        if options.write:
            report.update_page(_DOCS / "performance.md", name, report.table(rows))
        if options.write and name == _CHARTED:
            report.draw_chart(_DOCS / "performance.svg", rows)


if __name__ == "__main__":
    main()
