"""Maps torch's random operators to the recipes that replace them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import torch

from tensorgen.values.errors import Unsupported
from tensorgen.values.recipes import Bernoulli, Exponential, Normal, Randperm, Recipe, Uniform
from tensorgen.values.recipes.base import as_positive

Draw: TypeAlias = Callable[..., Recipe]
"""Makes a recipe from a shape, and the keywords `dtype`, `seed` and `stream`."""

_INTEGER_OPERATORS = "randint", "randperm"


def draw_of(operator: str, given: Mapping[str, Any], low: float | None, high: float | None) -> Draw:
    """Returns the draw for an ATen operator and its arguments. `low` and `high` truncate a normal."""
    get = given.get
    if any(isinstance(value, torch.Tensor) for name, value in given.items() if name not in ("self", "out")):
        raise Unsupported(f"tensorgen cannot take over the random call {operator} with tensors as its parameters")
    if operator in ("normal_", "normal", "randn", "randn_like"):
        return partial(Normal, mean=get("mean", 0), std=get("std", 1), low=low, high=high)
    if operator in ("uniform_", "rand", "rand_like"):
        return partial(Uniform, low=get("from", 0), high=get("to", 1))
    if operator == "bernoulli_":
        return partial(Bernoulli, p=get("p", 0.5))
    if operator == "exponential_":
        return partial(Exponential, scale=1 / as_positive("lambd", get("lambd", 1)))
    if operator in ("randint", "randint_like") or (operator == "random_" and get("to") is not None):
        bounds = get("low", get("from", 0)), get("high", get("to"))
        return lambda shape, dtype, **source: Uniform(shape, *bounds, dtype="int64", **source)
    if operator == "randperm":
        return lambda shape, dtype, **source: Randperm(*shape, **source)
    raise Unsupported(f"tensorgen cannot take over the random call {operator}")


def output_of(operator: str, given: Mapping[str, Any]) -> torch.Tensor:
    """Returns the tensor that an operator fills, which is new unless it works in place."""
    if operator.endswith("_"):
        return given["self"]
    options = {name: given[name] for name in ("dtype", "device") if given.get(name) is not None}
    if "self" in given:
        like = given["self"]
        return torch.empty(like.shape, **{"dtype": like.dtype, "device": like.device} | options)
    shape = tuple(given["size"]) if "size" in given else (given["n"],)
    if "out" in given:
        return given["out"] if given["out"].shape == shape else given["out"].resize_(shape)
    return torch.empty(shape, **{"dtype": torch.int64 if operator in _INTEGER_OPERATORS else None} | options)
