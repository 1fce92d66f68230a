"""Stores indices in an integer dtype."""

from __future__ import annotations

from tensorgen_server.compiler.loops import Column, vector_loop


@vector_loop(lanes=16, variants=(1, 2, 4, 8))
def store_integers(itemsize: int, values: Column, out: Column) -> None:
    out.store(values.load().to(f"i{itemsize}"))
