"""Writes tensors in the format that a file's suffix names, in constant memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tensorgen import BaseClient, InvalidArgument
from tensorgen.values.arguments import Array
from tensorgen.values.errors import about
from tensorgen_server.cli import drafts
from tensorgen_server.cli.background import Background
from tensorgen_server.cli.messages import say
from tensorgen_server.cli.progress import progress_bar
from tensorgen_server.formats import npy, safetensors
from tensorgen_server.formats.contents import Tensor, shown

_RAW = ("", ".bin", ".raw", ".dat")

_UNCHECKED_BYTES = 2**26
"""A file of up to this size is written so soon that checking its recipes first would only double the calls."""


def write(client: BaseClient, tensors: Mapping[str, Tensor], path: str, device: str | None) -> tuple[int, set[str]]:
    """Writes the tensors to one file. Returns its size, and the names of the devices that computed them."""
    tensors = safetensors.in_file_order(tensors)
    preamble = _preamble(path, tensors)
    total = sum(tensor.nbytes for tensor in tensors.values())
    is_many = len(tensors) > 1
    is_stream = drafts.is_stream(path)
    if is_many and (is_stream or total > _UNCHECKED_BYTES):
        _check_recipes(client, tensors, device)
    devices: set[str] = set()
    with (
        drafts.opened(path, len(preamble) + total) as file,
        progress_bar(total) as bar,
        Writer(file, is_stream) as writer,
    ):
        for name, (recipe, select) in tensors.items():
            with about(shown(name) if is_many else None), client.stream(recipe, device=device, select=select) as stream:
                if not devices:  # only now, so that a refused recipe leaves a pipe empty
                    writer.write([np.frombuffer(preamble, np.uint8)])
                devices.add(stream.header.device)
                writer.write(stream, bar.update)
    if (suffix := Path(path).suffix.lower()) not in (*_RAW, ".npy", safetensors.SUFFIX):
        say(f"warning: {path} holds raw bytes, and is no {suffix} file; the formats are .npy and .safetensors")
    return len(preamble) + total, devices


def _check_recipes(client: BaseClient, tensors: Mapping[str, Tensor], device: str | None) -> None:
    """Fetches an empty slice of each recipe, so that a bad one fails before a long write."""
    for name, (recipe, _) in tensors.items():
        with about(shown(name)):
            client.fetch(recipe, device=device, select=np.s_[:0] if recipe.shape else None)


class Writer(Background):
    """Writes a file on another thread, while the caller generates."""

    def __init__(self, file: BinaryIO, is_stream: bool = False) -> None:
        super().__init__()
        self._file = file
        self._is_stream = is_stream

    def write(self, chunks: Iterable[Array], advance: Callable[[int], object] = lambda _: None) -> None:
        """Writes flat arrays, and calls `advance` with the size of each."""
        for chunk in chunks:
            data = chunk.view(np.uint8).data
            if self._is_stream:  # a pipe may block for good, and only this thread can be interrupted
                self._file.write(data)
            else:
                self.submit(self._file.write, data)
            advance(chunk.nbytes)


def _preamble(path: str, tensors: Mapping[str, Tensor]) -> bytes:
    suffix = Path(path).suffix.lower()
    if suffix == safetensors.SUFFIX:
        return safetensors.preamble(tensors)
    first, *others = tensors.values()
    if others:
        raise InvalidArgument.about("output", path, f"a {safetensors.SUFFIX} file, for {len(tensors):,} tensors")
    return npy.preamble(first) if suffix == ".npy" else b""
