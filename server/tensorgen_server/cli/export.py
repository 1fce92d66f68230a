"""Writes a stream to a file, in constant memory. The file appears only when it is whole."""

from __future__ import annotations

import contextlib
import io
import json
import math
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tensorgen import Header, InvalidArgument, ResourceExhausted
from tensorgen.values.arguments import Array

STDOUT = "-"

_SAFETENSORS_NAMES = {"bfloat16": "BF16", "bool": "BOOL"}


def _nbytes(header: Header) -> int:
    return math.prod(header.shape) * header.dtype.itemsize


def _npy_preamble(header: Header, _: str) -> bytes:
    if header.dtype.name == "bfloat16":
        raise InvalidArgument.about("dtype", "bfloat16", "one that .npy has; write .safetensors or raw bytes instead")
    preamble = io.BytesIO()
    fields = {"descr": header.dtype.str, "fortran_order": False, "shape": header.shape}
    np.lib.format.write_array_header_1_0(preamble, fields)
    return preamble.getvalue()


def _safetensors_preamble(header: Header, name: str) -> bytes:
    if name == "__metadata__":
        raise InvalidArgument.about("name", name, "one that the format does not reserve")
    kind = _SAFETENSORS_NAMES.get(header.dtype.name, f"{header.dtype.kind.upper()}{8 * header.dtype.itemsize}")
    entry = {"dtype": kind, "shape": header.shape, "data_offsets": [0, _nbytes(header)]}
    text = json.dumps({name: entry}).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


_PREAMBLES: dict[str, Callable[[Header, str], bytes]] = {".npy": _npy_preamble, ".safetensors": _safetensors_preamble}


def write(path: str, name: str, header: Header, chunks: Iterable[Array]) -> int:
    """Writes the format that the path's suffix names, and returns the file's size."""
    preamble = _PREAMBLES.get(Path(path).suffix.lower(), lambda *_: b"")(header, name)
    size = len(preamble) + _nbytes(header)
    with _opened(path, size) as file:
        file.write(preamble)
        for chunk in chunks:
            file.write(chunk.view(np.uint8).data)
    return size


@contextlib.contextmanager
def _opened(name: str, size: int) -> Iterator[BinaryIO]:
    if name == STDOUT:
        yield sys.stdout.buffer
        return
    if Path(name).exists() and not Path(name).is_file():  # a pipe or a device, which must not be replaced
        with open(name, "wb") as stream:
            yield stream
        return
    path = Path(name).resolve()
    if size > (free := shutil.disk_usage(path.parent).free):
        raise ResourceExhausted(f"{name} needs {size:,} bytes and its disk has {free:,} free", field="output")
    draft = path.with_name(f".tensorgen-{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
