"""MosaicML Streaming's shuffles. `make bench` installs it without its dependencies, which conflict with ours."""

from __future__ import annotations

import importlib
import sys
import types
from pathlib import Path

from tensorgen.values.arguments import Array

_PACKAGE = Path(__file__).parents[2] / ".tools/mosaic/streaming"


def shuffle(algorithm: str, sizes: Array, window: int) -> Array:
    """Returns an epoch's order for one node, which shuffles blocks of about `window` shards."""
    for name, path in ("streaming", _PACKAGE), ("streaming.base", _PACKAGE / "base"):
        sys.modules[name] = types.ModuleType(name)  # their own __init__ would import every cloud's SDK
        sys.modules[name].__path__ = [str(path)]
    get_shuffle = importlib.import_module("streaming.base.shuffle").get_shuffle
    order: Array = get_shuffle(algorithm, sizes, 1, 1, 0, window * int(sizes.mean()))
    return order
