"""Weighted indices."""

from typing import Any

from tensorgen_server.operations.declaration import INTEGER_NAMES, NativeOperation, Option

NO_REPLACEMENT = Option("replace=False", {"replace": True}, needs_opt_in=True)


def _table_bytes(recipe: Any) -> int:
    count = len(recipe.weights)
    return (16 * count + 32 * min(count, 2**16)) if recipe.replace else (36 * count + 32 * min(count, 2**18))


CHOICE = NativeOperation(
    name="choice",
    dtypes=INTEGER_NAMES,
    options=(NO_REPLACEMENT,),
    has_device_kernels=False,
    needs_opt_in=True,
    table_bytes=_table_bytes,
    needs_key=lambda recipe: not recipe.replace,
)
