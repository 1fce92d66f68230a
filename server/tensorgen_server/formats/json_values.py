"""The JSON format of a small tensor: its description, and then its values."""

from __future__ import annotations

import itertools
import json
import operator
from typing import Any

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.recipes import document_of
from tensorgen_server.formats.contents import Tensor

MAX_VALUES = 2**16

_EXACT = 2**53
"""JSON readers that have only doubles would round larger integers."""


def facts_of(tensor: Tensor) -> dict[str, Any]:
    """Returns what is known of a tensor before it is computed."""
    recipe = tensor.recipe
    seed = getattr(tensor.recipe, "short_seed", None)
    return {
        "operation": recipe.operation,
        "profile": recipe.profile.value,
        "dtype": recipe.dtype.value,
        "shape": tensor.request.selection.shape,
        "seed": None if seed is None else str(seed),  # JSON readers would round a number
        "recipe": document_of(recipe),
    }


def widened(values: Array) -> Array:
    """Returns the same values as int64 or float64."""
    return values.astype(np.int64 if values.dtype.kind in "biu" else np.float64, copy=False)


def fits(shape: tuple[int, ...]) -> bool:
    """Returns whether a result has few enough values, and few enough lists around them."""
    counts = list(itertools.accumulate(shape, operator.mul, initial=1))
    return counts[-1] <= MAX_VALUES and sum(counts[:-1]) <= 4 * MAX_VALUES


def preamble(tensor: Tensor) -> bytes:
    """Returns the start of the document, which `ending` completes."""
    return json.dumps(facts_of(tensor)).removesuffix("}").encode() + b', "values": '


def listed(values: Array) -> Any:
    """Returns the values as nested lists. Infinities and NaN, which JSON lacks, become strings."""
    wide = widened(values)
    return _with_strings(wide, ~np.isfinite(wide))


def ending(values: Array) -> bytes:
    """Returns the rest of the document. Integers of 2^53 or more in magnitude become strings too."""
    wide = widened(values)
    items = listed(wide) if wide.dtype.kind == "f" else _with_strings(wide, (wide >= _EXACT) | (wide <= -_EXACT))
    return json.dumps(items).encode() + b"}\n"


def _with_strings(wide: Array, is_string: Array) -> Any:
    if is_string.any():
        wide = wide.astype(object)
        wide[is_string] = [json.dumps(value) for value in wide[is_string]]
    return wide.tolist()
