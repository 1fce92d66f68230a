"""The parameters that are a recipe's own. Its request, its command and its URL all derive from these."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any, NamedTuple

REQUIRED = inspect.Parameter.empty

_SHARED = "seed", "stream", "dtype", "profile", "gpu"


class Parameter(NamedTuple):
    """An argument of a recipe, and the field that holds it."""

    name: str
    type: str
    """The field's annotation, without `| None`."""
    default: object
    """`REQUIRED` if it has none."""


def parameters_of(kind: Any) -> list[Parameter]:
    """Returns the parameters of a recipe, or of a part of one, but for those that all recipes have."""
    types = {field.name: str(field.type).removesuffix(" | None") for field in dataclasses.fields(kind)}
    arguments = inspect.signature(kind).parameters.values()
    return [Parameter(each.name, types[each.name], each.default) for each in arguments if each.name not in _SHARED]
