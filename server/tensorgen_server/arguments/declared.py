"""The arguments of each operation, and their parsers. This module imports nothing heavy, to keep `--help` fast."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tensorgen_server.arguments import selections, values
from tensorgen_server.operations.catalog import OPERATIONS


class Argument(NamedTuple):
    """An argument, as the command line and HTTP take it."""

    name: str
    kind: str
    """How to read it: a key of `READERS`. A switch is `--NAME`, and a negation `--no-NAME`."""
    help: str
    metavar: str | None = None
    is_positional: bool = False
    is_required: bool = False


_DESCRIBED = json.loads(Path(__file__).with_name("operations.json").read_bytes())
"""`make stubs` derives this file from the recipes."""

READERS: dict[str, Callable[[str], Any]] = {
    "number": values.number,
    "whole": values.whole,
    "numbers": values.numbers,
    "schedule": values.schedule,
    "whole_numbers": values.whole_numbers,
    "diagonal": values.diagonal,
    "switch": values.switch,
    "negation": values.switch,
    "seed": values.seed,
    "stream": values.stream,
    "gpu": values.gpu,
    "selection": selections.read,
    "text": str,
}
"""The parser for each kind of argument. Each raises ArgumentTypeError."""

SELECT = Argument("select", "selection", "A part, as NumPy would index it: '0,10:20', or the rows '[[1,5]]'.", "INDEX")
DEFAULT_NAME = "tensor"
NAME = Argument("name", "text", f"A lone tensor's name in a .safetensors file. Default: {DEFAULT_NAME}.")
DEVICE = Argument("device", "text", "Where to compute: cpu, cuda:0, auto and so on.")

_RANDOM = (
    Argument("seed", "seed", "64 bits, or in a numpy profile a list such as '[1,2,3]'. Default: drawn, and reported."),
    Argument("stream", "stream", "One of the seed's streams: a number or a name. Default: 0."),
    Argument("stream_name", "text", "A stream's name, even if it reads as a number, as 0 and 0.1 do.", "NAME"),
)


def _arguments(name: str) -> tuple[Argument, ...]:
    return (
        *(Argument(**fields) for fields in _DESCRIBED[name]["arguments"]),
        *(_RANDOM if _DESCRIBED[name]["is_random"] else ()),
        Argument("dtype", "text", f"One of {', '.join(OPERATIONS[name].dtypes)}."),
        Argument("profile", "text", "Whose numbers: native (the default), torch-exact, numpy, jax, paddle and others."),
        Argument("gpu", "gpu", "For profile torch-cuda: a card such as H100, or SM_COUNT,THREADS_PER_SM.", "CARD"),
        SELECT,
        NAME,
        DEVICE,
    )


ARGUMENTS = {name: _arguments(name) for name in OPERATIONS}
SUMMARIES: dict[str, str] = {name: _DESCRIBED[name]["summary"] for name in OPERATIONS}
