"""Lists the parameters that are specific to each recipe. Its request, command and URL are derived from them."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any, NamedTuple

REQUIRED = inspect.Parameter.empty

_SHARED = "seed", "stream", "dtype", "profile", "gpu"


class Parameter(NamedTuple):
    """Describes one argument of a recipe, and the field that holds it."""

    name: str
    type: str
    """The field's annotation, without `| None`."""
    default: object
    """The default value, or `REQUIRED` if there is none."""


def parameters_of(kind: Any) -> list[Parameter]:
    """Returns the parameters of a recipe class, or of a part such as `Diagonal`, except those that all recipes have."""
    types = {field.name: str(field.type).removesuffix(" | None") for field in dataclasses.fields(kind)}
    arguments = inspect.signature(kind).parameters.values()
    return [Parameter(each.name, types[each.name], each.default) for each in arguments if each.name not in _SHARED]
