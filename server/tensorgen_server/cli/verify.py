"""`tensorgen verify`."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Callable, Mapping
from typing import BinaryIO

import numpy as np

from tensorgen import Stream
from tensorgen.values.recipes import document_of
from tensorgen_server.cli.connect import client_of
from tensorgen_server.cli.messages import say
from tensorgen_server.cli.progress import progress_bar
from tensorgen_server.formats import safetensors
from tensorgen_server.formats.contents import Tensor, about, shown
from tensorgen_server.formats.safetensors import Entry


def run(options: Namespace) -> int:
    """Makes a file's tensors again from the recipes that it records, and compares every byte."""
    with open(options.file, "rb") as file, about(options.file):
        entries, tensors = safetensors.read_header(file)
        difference = _in_header(entries, tensors) or _in_data(file, {name: tensors[name] for name in entries}, options)
    if options.json:
        recipes = {name: document_of(tensor.recipe) for name, tensor in tensors.items()}
        print(json.dumps({"difference": difference, "recipes": recipes}))
    if difference:
        say(f"{options.file}: {difference}")
    elif not options.json:
        print(f"{options.file}: every byte is its recipe's, in {len(tensors):,} tensor{'s' * (len(tensors) > 1)}")
    return int(bool(difference))


def _in_header(entries: Mapping[str, Entry], tensors: Mapping[str, Tensor]) -> str | None:
    start = 0
    for name, entry in entries.items():
        if name not in tensors:
            return f"{shown(name)} has no recipe"
        with about(shown(name)):
            due = safetensors.entry_of(tensors[name], start)
        for field, found, expected in zip(Entry._fields, entry, due, strict=True):
            if found != expected:
                return f"{shown(name)} has the {field} {shown(found)}, where its recipe gives {shown(expected)}"
        start = due.data_offsets[1]
    return next((f"{shown(name)} is missing" for name in tensors if name not in entries), None)


def _in_data(file: BinaryIO, tensors: Mapping[str, Tensor], options: Namespace) -> str | None:
    with client_of(options) as client, progress_bar(sum(each.request.nbytes for each in tensors.values())) as bar:
        for name, (recipe, select) in tensors.items():
            with about(shown(name)), client.stream(recipe, device=options.device, select=select) as stream:
                if difference := _in_tensor(file, stream, bar.update):
                    return f"{shown(name)}{difference}"
    return "there are bytes after the last tensor" if file.read(1) else None


def _in_tensor(file: BinaryIO, stream: Stream, advance: Callable[[int], object]) -> str | None:
    done = 0
    for chunk in stream:
        raw = file.read(chunk.nbytes)
        found, bits = np.frombuffer(raw, chunk.dtype, len(raw) // chunk.itemsize), f"u{chunk.itemsize}"
        differs = found.view(bits) != chunk[: found.size].view(bits)
        if differs.any() or found.size < chunk.size:
            at = int(differs.argmax()) if differs.any() else found.size
            index = [int(each) for each in np.unravel_index(done + at, stream.header.shape)]
            if at == found.size:
                return f"{index} is missing: the file ends early"
            return f"{index} is {found[at].item()}, where its recipe gives {chunk[at].item()}"
        done += chunk.size
        advance(chunk.nbytes)
    return None
