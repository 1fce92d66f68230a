"""All the arguments of each operation, and their readers. This imports nothing heavy, so that `--help` is quick."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorgen_server.arguments import selections, values
from tensorgen_server.operations.catalog import OPERATIONS
from tensorgen_server.operations.declaration import Argument, NativeOperation

READERS: dict[str, Callable[[str], Any]] = {
    "number": values.number,
    "whole": values.whole,
    "numbers": values.numbers,
    "whole_numbers": values.whole_numbers,
    "diagonal": values.diagonal,
    "switch": values.switch,
    "negation": values.switch,
    "stream": values.stream,
    "gpu": values.gpu,
    "selection": selections.read,
    "text": str,
}
"""By an argument's kind. Each raises ArgumentTypeError."""

SELECT = Argument("select", "selection", "A part, as NumPy would index it: '0,10:20', or the rows '[[1,5]]'.", "INDEX")
DEFAULT_NAME = "tensor"
NAME = Argument("name", "text", f"A lone tensor's name in a .safetensors file. Default: {DEFAULT_NAME}.")
DEVICE = Argument("device", "text", "Where to compute: cpu, cuda:0, auto and so on.")

_RANDOM = (
    Argument("seed", "whole", "64 bits. Default: drawn, and reported."),
    Argument("stream", "stream", "One of the seed's streams: a number or a name. Default: 0."),
    Argument("stream_name", "text", "A stream's name, even if it reads as a number, as 0 and 0.1 do.", "NAME"),
)


def _arguments(operation: NativeOperation) -> tuple[Argument, ...]:
    return (
        *operation.arguments,
        *(_RANDOM if operation.is_random else ()),
        Argument("dtype", "text", f"One of {', '.join(operation.dtypes)}."),
        Argument("profile", "text", "Whose numbers: native (the default), torch-exact, numpy, jax, paddle and others."),
        Argument("gpu", "gpu", "For profile torch-cuda: a card such as H100, or SM_COUNT,THREADS_PER_SM.", "CARD"),
        SELECT,
        NAME,
        DEVICE,
    )


ARGUMENTS = {name: _arguments(operation) for name, operation in OPERATIONS.items()}
SUMMARIES = {name: operation.summary for name, operation in OPERATIONS.items()}
