"""The command of each operation, such as `tensorgen uniform`."""

from __future__ import annotations

import inspect
import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from tensorgen import Diagonal, Gpu, InvalidArgument, Recipe, Stream
from tensorgen.values.arguments import Array
from tensorgen.values.recipes import RECIPES, document_of
from tensorgen_server.cli import summary
from tensorgen_server.cli.connect import client_of, credential_files
from tensorgen_server.cli.files import drafts, writing
from tensorgen_server.cli.files.contents import Tensor
from tensorgen_server.cli.messages import say
from tensorgen_server.cli.progress import progress_bar
from tensorgen_server.operations.catalog import OPERATIONS

_COMPOUND = {"diag": Diagonal, "gpu": Gpu}


def run(options: Namespace) -> int:
    """Streams the tensor into a file or a summary."""
    drafts.unwind_on_signals()
    drafts.check_is_no_input(options.output, credential_files(options))
    recipe = _recipe_of(options)
    tensor = Tensor(recipe, options.select and options.select.key_for(len(recipe.shape)))
    request, seed = tensor.request, getattr(recipe, "seed", None)
    facts: dict[str, Any] = {
        "operation": recipe.operation,
        "profile": recipe.profile.value,
        "dtype": recipe.dtype.value,
        "shape": request.selection.shape,
        "seed": None if seed is None else str(seed),  # JSON readers would round a number
        "recipe": document_of(recipe),
    }
    with client_of(options) as client:
        if options.output:
            written, (device,) = writing.write(client, {options.name: tensor}, options.output, options.device)
            facts |= {"device": device, "output": options.output, "bytes": written}
        else:
            with client.stream(recipe, device=options.device, select=tensor.select) as stream:
                facts["device"] = stream.header.device
                facts |= summary.summarise(stream.header, _with_progress(stream, request.nbytes))
    if tensor.is_only_zeros and options.high is None:
        say("warning: integers in [0, 1) are all 0: give --high")
    report = sys.stderr if options.output and drafts.is_stdout(options.output) else sys.stdout
    print(json.dumps(facts) if options.json else summary.as_text(facts), file=report)
    return 0


def _recipe_of(options: Namespace) -> Recipe:
    kind = RECIPES[options.command]
    negations = (argument.name for argument in OPERATIONS[options.command].arguments if argument.kind == "negation")
    given: dict[str, Any] = vars(options) | {name: not getattr(options, f"no_{name}") for name in negations}
    if given.get("stream_name") is not None:
        if options.stream is not None:
            raise InvalidArgument("give --stream or --stream-name, and not both")
        given["stream"] = options.stream_name
    arguments = {name: given[name] for name in inspect.signature(kind).parameters if given[name] is not None}
    parts = {name: make(*arguments[name]) for name, make in _COMPOUND.items() if isinstance(arguments.get(name), tuple)}
    return kind(**arguments | parts)


def _with_progress(stream: Stream, nbytes: int) -> Iterator[Array]:
    with progress_bar(nbytes) as bar:
        for chunk in stream:
            yield chunk
            bar.update(chunk.nbytes)
