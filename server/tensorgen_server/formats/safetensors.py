"""The header of a safetensors file, with the recipes in its metadata."""

from __future__ import annotations

import json
from argparse import ArgumentTypeError
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

from tensorgen import InvalidArgument
from tensorgen.values import documents
from tensorgen.values.recipes import document_of
from tensorgen_server.arguments import selections
from tensorgen_server.formats.contents import Tensor, tensors_of

SUFFIX = ".safetensors"

_METADATA, _RECIPES, _SELECTIONS = "__metadata__", "tensorgen.recipes", "tensorgen.selections"
_DTYPES = {"bfloat16": "BF16", "bool": "BOOL"}


class Entry(NamedTuple):
    """What the header says of one tensor."""

    dtype: str
    shape: list[int]
    data_offsets: list[int]


def entry_of(tensor: Tensor, start: int) -> Entry:
    """For a tensor whose bytes begin so far after the header."""
    request, dtype = tensor.request, tensor.recipe.dtype
    kind = _DTYPES.get(dtype) or f"{dtype.dtype.kind.upper()}{8 * dtype.itemsize}"
    return Entry(kind, list(request.selection.shape), [start, start + request.nbytes])


def preamble(tensors: Mapping[str, Tensor]) -> bytes:
    """What stands before these tensors, in this order."""
    recipes = {name: document_of(tensor.recipe) for name, tensor in tensors.items()}
    metadata = {"format": "pt", _RECIPES: json.dumps(recipes)}  # transformers wants a format in any metadata
    if parts := {name: selections.as_text(each.select) for name, each in tensors.items() if each.select is not None}:
        metadata[_SELECTIONS] = json.dumps(parts)
    header: dict[str, Any] = {_METADATA: metadata}
    start = 0
    for name, tensor in tensors.items():
        if name == _METADATA or name != name.encode(errors="replace").decode():
            raise InvalidArgument.about("name", name, "text that UTF-8 can hold, and that the format does not reserve")
        entry = entry_of(tensor, start)
        header[name], start = entry._asdict(), entry.data_offsets[1]
    text = documents.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def read_header(file: BinaryIO) -> tuple[dict[str, Entry], dict[str, Tensor]]:
    """The tensors that the file has, in its order, and those that it records. It is left at the first one's bytes."""
    length = int.from_bytes(file.read(8), "little")
    text = file.read(length) if length <= documents.MOST_LENGTH else b""
    if len(text) != length or not text.startswith(b"{"):
        raise InvalidArgument(f"no whole safetensors header of up to {documents.MOST_LENGTH // 2**20} MiB")
    header = documents.loads(text)
    metadata = header.pop(_METADATA, None)
    if not isinstance(metadata, dict) or _RECIPES not in metadata:
        raise InvalidArgument("it records no recipes: another program wrote it, or tensorgen's first release")
    tensors = tensors_of(documents.loads(metadata[_RECIPES]), "")
    try:
        for name, part in documents.loads(metadata.get(_SELECTIONS, "{}")).items():
            tensors[name] = tensors[name]._replace(select=selections.read(part).key)
        entries = {name: Entry(*(each[field] for field in Entry._fields)) for name, each in header.items()}
        return dict(sorted(entries.items(), key=lambda pair: [*map(int, pair[1].data_offsets)])), tensors
    except (ArgumentTypeError, ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InvalidArgument(f"its header is damaged: {error!r}") from None
