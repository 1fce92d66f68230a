"""`tensorgen export`."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from argparse import Namespace
from importlib import metadata

from tensorgen import InvalidArgument, Unsupported
from tensorgen.values import documents
from tensorgen.values.errors import about
from tensorgen_server.cli import drafts, writing
from tensorgen_server.cli.connect import client_of, credential_files
from tensorgen_server.cli.messages import counted, say
from tensorgen_server.formats.contents import shown, tensors_of
from tensorgen_server.settings import flag_of, variable_of


def run(options: Namespace) -> int:
    """Writes the tensors that a JSON file or a model's config asks for."""
    drafts.unwind_on_signals()
    if (options.file is None) == (options.from_config is None):
        raise InvalidArgument("give either a JSON file of recipes or --from-config")
    count, written, suffix = _from_recipes(options) if options.file is not None else _from_config(options)
    facts = {"tensors": count, "output": options.output, "bytes": written}
    line = f"wrote {counted(count, 'tensor')}{suffix}, {written:,} bytes, to {options.output}"
    print(json.dumps(facts) if options.json else line, file=sys.stderr if drafts.is_stdout(options.output) else None)
    return 0


def _from_config(options: Namespace) -> tuple[int, int, str]:
    if missing := [name for name in ("torch", "transformers") if importlib.util.find_spec(name) is None]:
        raise Unsupported(f"--from-config needs {' and '.join(missing)}: install the extra `transformers`")
    if (version := metadata.version("transformers")).startswith("4."):
        raise Unsupported(f"--from-config needs transformers 5, and this is {version}: install the extra")
    os.environ["HF_HUB_OFFLINE"] = "1"  # some models download weights or code as they are built
    from tensorgen_server.cli.models.folders import write_model

    return write_model(options)


def _from_recipes(options: Namespace) -> tuple[int, int, str]:
    for name in ("seed", "dtype", "max_shard_size"):
        if getattr(options, name) is not None and not os.environ.get(variable_of(name)):
            raise InvalidArgument(f"{flag_of(name)} goes with --from-config, and would change no recipe in a file")
    if os.path.isdir(options.file):
        raise InvalidArgument(f"{options.file} is a folder: for a model's config, use --from-config")
    is_piped = options.file == "-"
    with open(sys.stdin.fileno() if is_piped else options.file, "rb", closefd=not is_piped) as file:
        drafts.check_is_no_input(options.output, [file.fileno(), *credential_files(options)])
        text = file.read(documents.MOST_LENGTH + 1)
    with about("standard input" if is_piped else options.file):
        tensors = tensors_of(documents.loads(text), options.name)
    if zeros := [name for name, tensor in tensors.items() if tensor.is_only_zeros]:
        say(f'warning: integers in [0, 1) are all 0; does {shown(zeros[0])} need a "high"?')
    with client_of(options) as client:
        written, _ = writing.write(client, tensors, options.output, options.device)
    return len(tensors), written, ""
