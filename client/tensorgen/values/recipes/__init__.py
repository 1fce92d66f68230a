"""Recipes, which are frozen, picklable descriptions of tensors. A recipe's bytes never change.

Stored pickles name this package and its modules, so a class must stay importable from every module it was ever in.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias, get_args

from tensorgen.values import documents
from tensorgen.values.errors import InvalidArgument, one_of
from tensorgen.values.profiles import Gpu
from tensorgen.values.recipes.base import RandomRecipe, document_of
from tensorgen.values.recipes.distributions import Bernoulli, Diagonal, Normal, Uniform
from tensorgen.values.recipes.gamma import Beta, Gamma
from tensorgen.values.recipes.location_scale import Exponential, Gumbel, Laplace
from tensorgen.values.recipes.poisson import Poisson
from tensorgen.values.recipes.sampling import Choice, Mixture, Randperm, ShardShuffle
from tensorgen.values.recipes.sequences import Full, Linspace

__all__ = [
    "RECIPES",
    "Bernoulli",
    "Beta",
    "Choice",
    "Diagonal",
    "Exponential",
    "Full",
    "Gamma",
    "Gumbel",
    "Laplace",
    "Linspace",
    "Mixture",
    "Normal",
    "Poisson",
    "RandomRecipe",
    "Randperm",
    "Recipe",
    "ShardShuffle",
    "Uniform",
    "as_recipe",
    "document_of",
    "from_json",
    "recipe_of",
]

Recipe: TypeAlias = (
    Linspace
    | Uniform
    | Randperm
    | Normal
    | Bernoulli
    | Choice
    | Mixture
    | ShardShuffle
    | Full
    | Exponential
    | Gumbel
    | Laplace
    | Gamma
    | Beta
    | Poisson
)
"""The union of all recipe classes. Use it in annotations and with `isinstance`."""

RECIPES: dict[str, type[Recipe]] = {kind.operation: kind for kind in get_args(Recipe)}
"""The recipe class of each operation, by the operation's name."""


def as_recipe(value: object) -> Recipe:
    """Returns the value, after checking that it is a recipe."""
    if not isinstance(value, Recipe):
        raise InvalidArgument.about("recipe", value, one_of(kind.__name__ for kind in RECIPES.values()))
    return value


def recipe_of(document: Mapping[str, Any]) -> Recipe:
    """Builds a recipe from its parsed JSON."""
    arguments = dict(document)
    version, operation = arguments.pop("version", documents.VERSION), arguments.pop("op", None)
    if version not in (documents.VERSION, str(documents.VERSION)):
        raise InvalidArgument.about("version", version, f"{documents.VERSION}; is this SDK too old for it?")
    if not isinstance(operation, str) or operation.lower() not in RECIPES:
        raise InvalidArgument.about("op", operation, one_of(RECIPES))
    recipe: Recipe = documents.build(RECIPES[operation.lower()], arguments, {"diag": Diagonal, "gpu": Gpu})
    return recipe


def from_json(text: str | bytes) -> Recipe:
    """Reads a recipe from JSON, which `to_json` or a person wrote.

    Args:
        text: A JSON object of up to 64 MiB. Its keys are `op`, which names the operation, and the recipe's arguments.
            A random recipe must have a `seed`.

    Returns:
        The recipe.

    Raises:
        InvalidArgument: The text is not such an object, a key is unknown or missing, or an argument is invalid.

    Example:
        >>> recipe = tensorgen.from_json('{"op": "randperm", "n": 8, "seed": 7}')
        >>> recipe == tensorgen.Randperm(8, seed=7)
        True
    """
    return recipe_of(documents.loads(text))
