"""Adjusts what mkdocstrings reads from the source, before it renders the API reference."""

from __future__ import annotations

import pkgutil
import re
from typing import Any

import griffe


class Reference(griffe.Extension):  # type: ignore[misc]
    """Makes examples render as code, and defaults as values."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Renames the section `Example`, since only `Examples` is parsed as a doctest."""
        if obj.docstring:
            obj.docstring.value = re.sub(r"^Example:$", "Examples:", obj.docstring.value, flags=re.MULTILINE)

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        """Shows the value of a default that is a named constant, such as 64 for `DEFAULT_WINDOW`."""
        for parameter in func.parameters:
            if isinstance(parameter.default, griffe.ExprName | griffe.ExprAttribute):
                path = parameter.default.canonical_path
                if path.startswith(("tensorgen.values.", "tensorgen_server.settings.")):
                    parameter.default = repr(pkgutil.resolve_name(path))
