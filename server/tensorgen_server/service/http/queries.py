"""Reads a URL's parameters, which are the command line's arguments."""

from __future__ import annotations

import re
import urllib.parse
from argparse import ArgumentTypeError
from collections.abc import Sequence
from typing import Any

from tensorgen.values.errors import InvalidArgument, one_of
from tensorgen_server.arguments.declared import ARGUMENTS, DEVICE, NAME, READERS, SELECT

FETCH = "fetch"
"""The name that a URL has instead of an operation's when the recipe is in the request's body."""

PARAMETERS = {
    operation: {argument.name: argument for argument in arguments}
    for operation, arguments in (ARGUMENTS | {FETCH: (SELECT, NAME, DEVICE)}).items()
}

_EXPONENT = re.compile(r"\b([0-9.]+[eE]) (?=[0-9]+\b)")
"""R and printf write a million as 1e+06, and in a query a plus stands for a space."""


def read(operation: str, query: str) -> dict[str, Any]:
    """Returns the values of a query. A name may have `-` for `_`, and `no-endpoint` means `endpoint=false`."""
    parameters = PARAMETERS[operation]
    given = {}
    for key, text in urllib.parse.parse_qsl(query, keep_blank_values=True, errors="surrogateescape"):
        name = key.replace("-", "_")
        argument = parameters.get(name.removeprefix("no_"))
        is_negated = name.startswith("no_")
        if argument is None or (is_negated and argument.kind != "negation"):
            raise InvalidArgument(
                f"the parameter {key[:60]!r} is unknown: expected {one_of(parameters)}", field=key[:60]
            )
        if argument.name in given:
            raise InvalidArgument(f"the parameter {argument.name!r} is repeated", field=argument.name)
        try:
            value = READERS[argument.kind](text if argument.kind == "text" else _EXPONENT.sub(r"\1+", text))
        except ArgumentTypeError as error:
            raise InvalidArgument(f"{key}: {error}", field=argument.name) from None
        given[argument.name] = not value if is_negated else value
    for name in required(operation):
        if name not in given:
            raise InvalidArgument(f"the parameter {name!r} is missing", field=name)
    return given


def required(operation: str) -> Sequence[str]:
    """Returns the names of the parameters that have no default."""
    return [name for name, each in PARAMETERS[operation].items() if each.is_required]
