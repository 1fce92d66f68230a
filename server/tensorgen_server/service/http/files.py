"""A tensor in a format: the file behind a URL."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tensorgen.values import documents
from tensorgen.values.errors import InvalidArgument, ResourceExhausted
from tensorgen.values.recipes import Recipe
from tensorgen.values.requests import Request
from tensorgen_server.arguments import selections
from tensorgen_server.arguments.declared import DEFAULT_NAME
from tensorgen_server.formats import json_values, npy, safetensors
from tensorgen_server.formats.contents import Tensor, tensors_of

JSON = "json"

FORMATS: dict[str, Callable[[str, Tensor], bytes]] = {
    "npy": lambda name, tensor: npy.preamble(tensor),
    "safetensors": lambda name, tensor: safetensors.preamble({name: tensor}),
    "bin": lambda name, tensor: b"",
    JSON: lambda name, tensor: json_values.preamble(tensor),
}
"""For each format, the function that returns the bytes before the values."""


def media_type(format: str) -> str:
    """Returns a format's Content-Type."""
    return "application/json" if format == JSON else "application/octet-stream"


class File(NamedTuple):
    """All that is known of a file before its values are computed."""

    request: Request
    format: str
    preamble: bytes
    etag: str
    """Equal on every replica and device, and different for any other bytes."""

    @classmethod
    def of(cls, recipe: Recipe, format: str, given: Mapping[str, Any]) -> File:
        """Returns the file of a recipe, with the parameters `select`, `name` and `device`."""
        tensor = Tensor(recipe, given["select"].key_for(len(recipe.shape)) if "select" in given else None)
        request = Request.of(recipe, given.get("device"), tensor.select)
        if format == JSON and not json_values.fits(request.selection.shape):
            problem = (
                f"JSON holds at most {json_values.MAX_VALUES:,} values, and not the shape {request.selection.shape}"
            )
            raise ResourceExhausted(f"{problem}: use select, or .npy, .safetensors or .bin", field="format")
        preamble = FORMATS[format](given.get("name", DEFAULT_NAME), tensor)
        digest = hashlib.sha256(f"{format} {recipe!r} {selections.as_text(tensor.select)} ".encode() + preamble)
        return cls(request, format, preamble, f'"{digest.hexdigest()[:32]}"')

    @classmethod
    def of_document(cls, text: bytes, format: str, given: Mapping[str, Any]) -> File:
        """Returns the file of a recipe's JSON, which may give the tensor's name as for `tensorgen export`."""
        (name, tensor), *others = tensors_of(documents.loads(text), DEFAULT_NAME).items()
        if others:
            raise InvalidArgument.about(
                "text", f"{len(others) + 1:,} recipes", "one; `tensorgen export` writes several"
            )
        return cls.of(tensor.recipe, format, {"name": name, **given})

    def headers(self) -> dict[str, str]:
        """Returns the headers that say which tensor this is."""
        recipe = self.request.recipe
        source = {"seed": getattr(recipe, "short_seed", None), "stream": getattr(recipe, "stream", None)}
        return {
            "Content-Type": media_type(self.format),
            "tensorgen-dtype": recipe.dtype.value,
            "tensorgen-shape": ",".join(map(str, self.request.selection.shape)),
            "tensorgen-profile": recipe.profile.value,
            **{f"tensorgen-{name}": str(value) for name, value in source.items() if value is not None},
        }
