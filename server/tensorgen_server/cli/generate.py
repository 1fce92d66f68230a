"""The command of each operation, such as `tensorgen uniform`."""

from __future__ import annotations

import inspect
import json
import math
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from tensorgen import Diagonal, Gpu, Recipe, Stream
from tensorgen.values.arguments import Array
from tensorgen.values.recipes import RECIPES
from tensorgen_server.cli import export, summary
from tensorgen_server.cli.connect import client_of
from tensorgen_server.operations.catalog import OPERATIONS

_COMPOUND = {"diag": Diagonal, "gpu": Gpu}


def run(options: Namespace) -> int:
    """Streams the tensor into a file or a summary."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that an unfinished file is removed
    recipe = _recipe_of(options)
    with client_of(options) as client, client.stream(recipe, device=options.device, select=options.select) as stream:
        header = stream.header
        facts: dict[str, Any] = {
            "operation": recipe.operation,
            "profile": recipe.profile.value,
            "dtype": recipe.dtype.value,
            "shape": header.shape,
            "seed": None if header.seed is None else str(header.seed),  # JSON readers would round a number
            "device": header.device,
        }
        if options.output:
            written = export.write(options.output, options.name, header, _with_progress(stream))
            facts |= {"output": options.output, "bytes": written}
        else:
            facts |= summary.summarise(header, _with_progress(stream))
    report = sys.stderr if options.output == export.STDOUT else sys.stdout
    print(json.dumps(facts) if options.json else summary.as_text(facts), file=report)
    return 0


def _recipe_of(options: Namespace) -> Recipe:
    kind = RECIPES[options.command]
    negations = (argument.name for argument in OPERATIONS[options.command].arguments if argument.kind == "negation")
    given: dict[str, Any] = vars(options) | {name: not getattr(options, f"no_{name}") for name in negations}
    arguments = {name: given[name] for name in inspect.signature(kind).parameters if given[name] is not None}
    return kind(**arguments | {name: make(*arguments[name]) for name, make in _COMPOUND.items() if name in arguments})


def _with_progress(stream: Stream) -> Iterator[Array]:
    total = math.prod(stream.header.shape) * stream.header.dtype.itemsize
    with tqdm(total=total, unit="B", unit_scale=True, leave=False, disable=None, delay=0.1) as bar:
        for chunk in stream:
            yield chunk
            bar.update(chunk.nbytes)
