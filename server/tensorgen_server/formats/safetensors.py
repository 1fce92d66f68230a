"""The header of a safetensors file, with the recipes in its metadata."""

from __future__ import annotations

import json
from argparse import ArgumentTypeError
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple, TypeVar

from tensorgen import DType, InvalidArgument
from tensorgen.values import documents
from tensorgen.values.arguments import as_shape
from tensorgen.values.recipes import document_of
from tensorgen_server.arguments import selections
from tensorgen_server.formats.contents import Hashed, Tensor, tensors_of

SUFFIX = ".safetensors"

_METADATA = "__metadata__"
_RECIPES = "tensorgen.recipes"
_SELECTIONS = "tensorgen.selections"
_HASHES = "tensorgen.hashes"
_DTYPES = {"bfloat16": "BF16", "bool": "BOOL"}

_T = TypeVar("_T", bound=Tensor | Hashed)


class Entry(NamedTuple):
    """The header's entry for one tensor."""

    dtype: str
    shape: list[int]
    data_offsets: list[int]


def entry_of(tensor: Tensor | Hashed, start: int) -> Entry:
    """Returns the entry of a tensor whose data begins `start` bytes after the header."""
    dtype = tensor.dtype
    kind = _DTYPES.get(dtype) or f"{dtype.dtype.kind.upper()}{8 * dtype.itemsize}"
    return Entry(kind, list(tensor.shape), [start, start + tensor.nbytes])


def in_file_order(tensors: Mapping[str, _T]) -> dict[str, _T]:
    """Returns the tensors with the widest elements first, so that each is aligned."""
    return dict(sorted(tensors.items(), key=lambda pair: -pair[1].dtype.itemsize))


def preamble(tensors: Mapping[str, Tensor | Hashed]) -> bytes:
    """Returns the bytes that precede the data of these tensors, which must follow in this order."""
    described = {name: each for name, each in tensors.items() if isinstance(each, Tensor)}
    recipes = {name: document_of(each.recipe) for name, each in described.items()}
    metadata = {"format": "pt", _RECIPES: json.dumps(recipes)}  # transformers wants a format in any metadata
    if parts := {name: selections.as_text(each.select) for name, each in described.items() if each.select is not None}:
        metadata[_SELECTIONS] = json.dumps(parts)
    if hashes := {name: each._asdict() for name, each in tensors.items() if isinstance(each, Hashed)}:
        metadata[_HASHES] = json.dumps(hashes)
    header: dict[str, Any] = {_METADATA: metadata}
    start = 0
    for name, tensor in tensors.items():
        if name == _METADATA or name != name.encode(errors="replace").decode():
            raise InvalidArgument.about("name", name, "text that UTF-8 can hold, and that the format does not reserve")
        entry = entry_of(tensor, start)
        header[name] = entry._asdict()
        start = entry.data_offsets[1]
    text = documents.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def read_header_text(file: BinaryIO) -> bytes:
    """Returns the header's JSON, and leaves the file at the first tensor's bytes."""
    length = int.from_bytes(file.read(8), "little")
    text = file.read(length) if length <= documents.MOST_LENGTH else b""
    if len(text) != length or not text.startswith(b"{"):
        raise InvalidArgument(f"no whole safetensors header of up to {documents.MOST_LENGTH // 2**20} MiB")
    return text


def parse_header(text: bytes) -> tuple[dict[str, Entry], dict[str, Tensor | Hashed]]:
    """Returns a header's entries in file order, and the recipes and hashes in its metadata."""
    header = documents.loads(text)
    metadata = header.pop(_METADATA, None)
    if not isinstance(metadata, dict) or _RECIPES not in metadata:
        raise InvalidArgument("it records no recipes: another program wrote it, or an early build of tensorgen 0.1")
    recipes = documents.loads(metadata[_RECIPES])
    described = tensors_of(recipes, "") if recipes or _HASHES not in metadata else {}
    try:
        tensors: dict[str, Tensor | Hashed] = {**described}
        for name, part in documents.loads(metadata.get(_SELECTIONS, "{}")).items():
            tensors[name] = described[name]._replace(select=selections.read(part).key)
        for name, each in documents.loads(metadata.get(_HASHES, "{}")).items():
            tensors[name] = Hashed(DType(each["dtype"]), as_shape(each["shape"]), each["sha256"])
        entries = {name: Entry(*(each[field] for field in Entry._fields)) for name, each in header.items()}
        return dict(sorted(entries.items(), key=lambda pair: [*map(int, pair[1].data_offsets)])), tensors
    except (ArgumentTypeError, ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InvalidArgument(f"its header is damaged: {error!r}") from None
