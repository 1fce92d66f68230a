"""`tensorgen export`."""

from __future__ import annotations

import json
import sys
from argparse import Namespace

from tensorgen.values import documents
from tensorgen_server.cli import drafts, writing
from tensorgen_server.cli.connect import client_of, credential_files
from tensorgen_server.cli.messages import say
from tensorgen_server.formats.contents import about, shown, tensors_of


def run(options: Namespace) -> int:
    """Writes the tensors that a JSON file asks for."""
    drafts.unwind_on_signals()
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
    facts = {"tensors": len(tensors), "output": options.output, "bytes": written}
    line = f"wrote {len(tensors):,} tensor{'s' * (len(tensors) > 1)}, {written:,} bytes, to {options.output}"
    print(json.dumps(facts) if options.json else line, file=sys.stderr if drafts.is_stdout(options.output) else None)
    return 0
