"""Prints `arguments/operations.json`: each operation's command-line and HTTP parameters, derived from its recipe.

They are kept in a file so that the command line can be parsed without importing NumPy or gRPC.
"""

from __future__ import annotations

import inspect
import json
import re
from typing import Any

from tensorgen.values.recipes import RECIPES, RandomRecipe
from tensorgen.values.recipes.parameters import REQUIRED, Parameter, parameters_of

_KINDS = {
    "bool": "switch",
    "int": "whole",
    "float": "number",
    "Number": "number",
    "tuple[int, ...]": "whole_numbers",
    "Numbers": "numbers",
    "Numbers | int": "numbers",
    "Numbers | Schedule": "schedule",
    "DType": "text",
    "Diagonal": "diagonal",
}
"""The reader of each annotation."""

_METAVARS = {"numbers": "N,N,...", "schedule": "W,W,...", "diagonal": "NUM,STEP[,VALUE]"}
_SHAPE_HELP = "3 4, 3,4, 3x4, '(3, 4)', 1e9 or 2M"


def _argument(parameter: Parameter, docstring: str) -> dict[str, Any]:
    name, annotation, default = parameter
    kind = "negation" if default is True else _KINDS[annotation]
    described = re.search(rf"^    {name}: (.*(?:\n        .*)*)", docstring, re.MULTILINE)
    if described is None:
        raise SystemExit(f"{name} is missing from the Args of the docstring {docstring.splitlines()[0]!r}")
    text = _SHAPE_HELP if name == "shape" else " ".join(described[1].split())
    if kind == "schedule":
        text += " For example, '0:7,2,1;1e9:2,3,5'."
    if annotation != "bool" and default not in (None, REQUIRED):
        text += f" Default: {default}."
    # A distribution's parameters are flags, so that one cannot be taken for a length of the shape.
    return {
        "name": name,
        "kind": kind,
        "help": text,
        "metavar": "W,W,..." if name == "weights" else _METAVARS.get(kind),
        "is_positional": default is REQUIRED and kind not in _METAVARS and annotation != "float",
        "is_required": default is REQUIRED,
    }


def describe() -> str:
    """Returns the text of the file."""
    operations = {}
    for operation, kind in RECIPES.items():
        docstring = (inspect.getdoc(kind) or "").replace("`", "")
        operations[operation] = {
            "summary": docstring.splitlines()[0],
            "is_random": issubclass(kind, RandomRecipe),
            "arguments": [_argument(parameter, docstring) for parameter in parameters_of(kind)],
        }
    return json.dumps(operations, indent=2)


if __name__ == "__main__":
    print(describe())
