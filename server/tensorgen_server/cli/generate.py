"""The command of each operation, such as `tensorgen uniform`."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Iterator

from tensorgen import Stream
from tensorgen.values.arguments import Array
from tensorgen_server.arguments.recipes import recipe_from
from tensorgen_server.cli import drafts, summary, writing
from tensorgen_server.cli.connect import client_of, credential_files
from tensorgen_server.cli.messages import say
from tensorgen_server.cli.progress import progress_bar
from tensorgen_server.formats import json_values
from tensorgen_server.formats.contents import Tensor


def run(options: Namespace) -> int:
    """Streams the tensor into a file or a summary."""
    drafts.unwind_on_signals()
    drafts.check_is_no_input(options.output, credential_files(options))
    recipe = recipe_from(options.command, vars(options))
    tensor = Tensor(recipe, options.select and options.select.key_for(len(recipe.shape)))
    facts = json_values.facts_of(tensor)
    with client_of(options) as client:
        if options.output:
            written, (device,) = writing.write(client, {options.name: tensor}, options.output, options.device)
            facts |= {"device": device, "output": options.output, "bytes": written}
        else:
            with client.stream(recipe, device=options.device, select=tensor.select) as stream:
                facts["device"] = stream.header.device
                facts |= summary.summarise(stream.header, _with_progress(stream, tensor.request.nbytes))
    if tensor.is_only_zeros and options.high is None:
        say("warning: integers in [0, 1) are all 0: give --high")
    report = sys.stderr if options.output and drafts.is_stdout(options.output) else sys.stdout
    print(json.dumps(facts) if options.json else summary.as_text(facts), file=report)
    return 0


def _with_progress(stream: Stream, nbytes: int) -> Iterator[Array]:
    with progress_bar(nbytes) as bar:
        for chunk in stream:
            yield chunk
            bar.update(chunk.nbytes)
