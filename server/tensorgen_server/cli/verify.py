"""`tensorgen verify`."""

from __future__ import annotations

import hashlib
import json
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tensorgen import BaseClient, Header
from tensorgen.values.arguments import Array
from tensorgen.values.errors import about
from tensorgen.values.recipes import document_of
from tensorgen.values.requests import CHUNK_BYTES
from tensorgen_server.cli.background import Background
from tensorgen_server.cli.connect import client_of
from tensorgen_server.cli.messages import counted, say
from tensorgen_server.cli.progress import progress_bar
from tensorgen_server.formats import checkpoints, safetensors
from tensorgen_server.formats.contents import Hashed, Tensor, shown
from tensorgen_server.formats.safetensors import Entry


class _Difference(Exception):
    """A file differs from the recipes or hashes that it records."""


def run(options: Namespace) -> int:
    """Regenerates the tensors of a file or folder from its recorded recipes, and compares every byte."""
    subject = options.file
    is_folder = Path(subject).is_dir()
    tensors: dict[str, Tensor | Hashed] = {}
    difference = None
    try:
        with about(subject):
            paths = _shards_in(Path(subject)) if is_folder else [subject]
        with client_of(options) as client, progress_bar(sum(Path(path).stat().st_size for path in paths)) as bar:
            for subject in paths:
                with open(subject, "rb") as file, about(subject):
                    entries, recorded = safetensors.parse_header(safetensors.read_header_text(file))
                    tensors |= recorded
                    _check_header(entries, recorded)
                    _check_data(file, {name: recorded[name] for name in entries}, client, options.device, bar.update)
    except _Difference as error:
        say(f"{subject}: {error}")
        difference = f"{Path(subject).name}: {error}" if subject != options.file else str(error)
    recipes = {name: each.recipe for name, each in tensors.items() if isinstance(each, Tensor)}
    if options.json:
        documents = {name: document_of(each) for name, each in recipes.items()}
        print(json.dumps({"difference": difference, "recipes": documents}))
    elif difference is None:
        line = f"{options.file}: every byte is its recipe's, in {counted(len(recipes), 'tensor')}"
        if hashed := len(tensors) - len(recipes):
            line += f", and the recorded hash matches in {hashed:,}"
        print(line)
    return int(difference is not None)


def _shards_in(folder: Path) -> list[str]:
    """Checks a folder against its manifest, and returns the paths of its shards."""
    digests = checkpoints.read_manifest(folder)
    for name, digest in digests.items():
        if not (folder / name).is_file():
            raise _Difference(f"{shown(name)} is missing")
        with about(shown(name)):
            if checkpoints.digest_of(folder / name) != digest:
                raise _Difference(f"{shown(name)} has changed, or belongs to another export")
    for path in sorted(folder.glob(f"model*{safetensors.SUFFIX}")):
        if path.name not in digests:
            raise _Difference(f"{shown(path.name)} is not part of this export, and a loader may read it")
    return [str(folder / name) for name in digests if name.endswith(safetensors.SUFFIX)]


def _check_header(entries: Mapping[str, Entry], tensors: Mapping[str, Tensor | Hashed]) -> None:
    start = 0
    for name, entry in entries.items():
        if name not in tensors:
            raise _Difference(f"{shown(name)} has no recipe")
        with about(shown(name)):
            due = safetensors.entry_of(tensors[name], start)
        for field, found, expected in zip(Entry._fields, entry, due, strict=True):
            if found != expected:
                raise _Difference(
                    f"{shown(name)} has the {field} {shown(found)}, where its recipe gives {shown(expected)}"
                )
        start = due.data_offsets[1]
    for name in tensors:
        if name not in entries:
            raise _Difference(f"{shown(name)} is missing")


def _check_data(
    file: BinaryIO,
    tensors: Mapping[str, Tensor | Hashed],
    client: BaseClient,
    device: str | None,
    advance: Callable[[int], object],
) -> None:
    with Background() as reads:
        for name, tensor in tensors.items():
            if isinstance(tensor, Hashed):
                reads.wait()
                _check_hash(file, name, tensor, advance)
                continue
            with about(shown(name)), client.stream(tensor.recipe, device=device, select=tensor.select) as stream:
                done = 0
                for chunk in stream:
                    reads.submit(_check_chunk, file, name, stream.header, done, chunk)
                    done += chunk.size
                    advance(chunk.nbytes)
    if file.read(1):
        raise _Difference("there are bytes after the last tensor")


def _check_chunk(file: BinaryIO, name: str, header: Header, start: int, chunk: Array) -> None:
    raw = file.read(chunk.nbytes)
    found = np.frombuffer(raw, chunk.dtype, len(raw) // chunk.itemsize)
    bits = f"u{chunk.itemsize}"
    differs = found.view(bits) != chunk[: found.size].view(bits)
    if differs.any() or found.size < chunk.size:
        at = int(differs.argmax()) if differs.any() else found.size
        element = f"{shown(name)}{[int(each) for each in np.unravel_index(start + at, header.shape)]}"
        if at == found.size:
            raise _Difference(f"{element} is missing: the file ends early")
        raise _Difference(f"{element} is {found[at].item()}, where its recipe gives {chunk[at].item()}")


def _check_hash(file: BinaryIO, name: str, tensor: Hashed, advance: Callable[[int], object]) -> None:
    digest = hashlib.sha256()
    left = tensor.nbytes
    while left:
        if not (raw := file.read(min(left, CHUNK_BYTES))):
            raise _Difference(f"{shown(name)} is cut short: the file ends early")
        digest.update(raw)
        left -= len(raw)
        advance(len(raw))
    if digest.hexdigest() != tensor.sha256:
        raise _Difference(f"{shown(name)} does not have its recorded SHA-256")
