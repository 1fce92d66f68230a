"""Each module is one table of the report, and yields its rows from `rows()`."""

from __future__ import annotations

import importlib

from benchmarks.measure import Row


def run_section(name: str) -> list[Row]:
    """Measures one section."""
    return list(importlib.import_module(f"{__name__}.{name}").rows())
