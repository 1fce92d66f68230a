"""Writes tensors in the format that a file's suffix names, in constant memory."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tensorgen import BaseClient, InvalidArgument
from tensorgen_server.cli import drafts
from tensorgen_server.cli.messages import say
from tensorgen_server.cli.progress import progress_bar
from tensorgen_server.formats import npy, safetensors
from tensorgen_server.formats.contents import Tensor, about, shown

_RAW = ("", ".bin", ".raw", ".dat")


def write(client: BaseClient, tensors: Mapping[str, Tensor], path: str, device: str | None) -> tuple[int, set[str]]:
    """Returns the file's size, and the devices that did the work."""
    tensors = dict(sorted(tensors.items(), key=lambda pair: -pair[1].recipe.dtype.itemsize))  # so that all are aligned
    preamble, devices, is_many = _preamble(path, tensors), set(), len(tensors) > 1
    if is_many:  # a refusal should not come after an hour
        for name, (recipe, _) in tensors.items():
            with about(shown(name)):
                client.fetch(recipe, device=device, select=np.s_[:0] if recipe.shape else None)
    total = sum(tensor.request.nbytes for tensor in tensors.values())
    with drafts.opened(path, len(preamble) + total) as file, progress_bar(total) as bar:
        unwritten = preamble
        for name, (recipe, select) in tensors.items():
            with about(shown(name) if is_many else None), client.stream(recipe, device=device, select=select) as stream:
                devices.add(stream.header.device)
                file.write(unwritten)
                unwritten = b""
                for chunk in stream:
                    bar.update(file.write(chunk.view(np.uint8).data))
    if (suffix := Path(path).suffix.lower()) not in (*_RAW, ".npy", safetensors.SUFFIX):
        say(f"warning: {path} holds raw bytes, and is no {suffix} file; the formats are .npy and .safetensors")
    return len(preamble) + total, devices


def _preamble(path: str, tensors: Mapping[str, Tensor]) -> bytes:
    suffix = Path(path).suffix.lower()
    if suffix == safetensors.SUFFIX:
        return safetensors.preamble(tensors)
    first, *others = tensors.values()
    if others:
        raise InvalidArgument.about("output", path, f"a {safetensors.SUFFIX} file, for {len(tensors):,} tensors")
    return npy.preamble(first) if suffix == ".npy" else b""
