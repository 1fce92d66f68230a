"""The tensors in a file, and the JSON document that lists them."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorgen import DType, InvalidArgument, Recipe, Uniform
from tensorgen.values.errors import about
from tensorgen.values.recipes import recipe_of
from tensorgen.values.requests import Request

_brief = reprlib.Repr()
_brief.maxstring = 300


class Tensor(NamedTuple):
    """A recipe, and the selection of it that the file holds."""

    recipe: Recipe
    select: Any = None

    @property
    def request(self) -> Request:
        """The request for the selected elements."""
        return Request.of(self.recipe, select=self.select)

    @property
    def dtype(self) -> DType:
        return self.recipe.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.request.selection.shape

    @property
    def nbytes(self) -> int:
        return self.request.nbytes

    @property
    def is_only_zeros(self) -> bool:
        """Whether it is an integer uniform on the default bounds."""
        recipe = self.recipe
        if not isinstance(recipe, Uniform) or recipe.dtype.is_float:
            return False
        return (recipe.low, recipe.high, recipe.diag) == (0, 1, None)


class Hashed(NamedTuple):
    """A tensor that no recipe describes, and the SHA-256 of its bytes."""

    dtype: DType
    shape: tuple[int, ...]
    sha256: str = "0" * 64
    """All zeros until the hash is known, so that a header already has its final length."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def shown(value: object) -> str:
    """Returns a short repr of a name or other value from a file, which is safe to print."""
    return _brief.repr(value)


def tensors_of(document: Mapping[str, Any], lone_name: str) -> dict[str, Tensor]:
    """Returns the tensors of a JSON object that maps names to recipes. A single recipe is named `lone_name`."""
    if "op" not in document and any(
        isinstance(document.get(key), str | list) for key in ("model_type", "architectures")
    ):
        raise InvalidArgument("this is a model's config, and holds no recipes: use `tensorgen export --from-config`")
    objects = [value for value in document.values() if isinstance(value, dict)]
    if not any("op" in each for each in objects) and (len(objects) < len(document) or not document):
        return {lone_name: Tensor(recipe_of(document))}
    tensors = {}
    for name, value in document.items():
        with about(shown(name)):
            if not isinstance(value, dict):
                raise InvalidArgument.about("recipe", value, "an object, as for the other names")
            tensors[name] = Tensor(recipe_of(value))
    return tensors
