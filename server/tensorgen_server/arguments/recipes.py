"""Builds a recipe from parsed arguments."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from tensorgen import Diagonal, Gpu, InvalidArgument, Recipe
from tensorgen.values.recipes import RECIPES

_COMPOUND = {"diag": Diagonal, "gpu": Gpu}
_PARAMETERS = {operation: tuple(inspect.signature(kind).parameters) for operation, kind in RECIPES.items()}


def recipe_from(operation: str, given: Mapping[str, Any]) -> Recipe:
    """Returns the recipe for these values of the operation's arguments. None means the default."""
    arguments = {name: given[name] for name in _PARAMETERS[operation] if given.get(name) is not None}
    arguments |= {name: not given[f"no_{name}"] for name in _PARAMETERS[operation] if f"no_{name}" in given}
    if given.get("stream_name") is not None:
        if "stream" in arguments:
            raise InvalidArgument("give --stream or --stream-name, and not both", field="stream_name")
        arguments["stream"] = given["stream_name"]
    parts = {name: make(*arguments[name]) for name, make in _COMPOUND.items() if isinstance(arguments.get(name), tuple)}
    return RECIPES[operation](**arguments | parts)
