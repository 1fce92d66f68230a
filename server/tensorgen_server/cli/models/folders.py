"""Writes a model's folder, one tensor at a time."""

from __future__ import annotations

import hashlib
import os
import tempfile
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tensorgen import BaseClient, InvalidArgument
from tensorgen.torch.initialization.contents import Contents
from tensorgen.torch.initialization.rules import record
from tensorgen.torch.initialization.structure import entries_of
from tensorgen.values.arguments import Array, as_uint64
from tensorgen.values.errors import about
from tensorgen.values.requests import CHUNK_BYTES
from tensorgen_server.cli import drafts, writing
from tensorgen_server.cli.connect import client_of
from tensorgen_server.cli.models.configs import model_of
from tensorgen_server.cli.models.layouts import layout_of
from tensorgen_server.cli.progress import progress_bar
from tensorgen_server.formats import checkpoints, safetensors
from tensorgen_server.formats.contents import Hashed, Tensor, shown

_DEFAULT_SHARD_BYTES = 5 * 10**9


def write_model(options: Namespace) -> tuple[int, int, str]:
    """Writes the folder. Returns the number of tensors, the folder's size, and ` of CLASS` for the report."""
    seed = as_uint64("seed", options.seed or 0)
    with drafts.new_folder(options.output) as folder, client_of(options) as client:
        model = model_of(options.from_config, options.dtype)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            tensors, makers = layout_of(model, _saved_contents(model, seed, client, Path(scratch)))
            total = sum(tensor.nbytes for tensor in tensors.values())
            drafts.check_room(options.output, folder, total)
            shards = checkpoints.shards_of(tensors, options.max_shard_size or _DEFAULT_SHARD_BYTES)
            with progress_bar(total) as bar:
                for name, shard in shards.items():
                    _write_shard(folder / name, shard, makers, client, options.device, bar.update)
        _write_text(folder / checkpoints.CONFIG, model.config.to_json_string())
        _write_text(folder / checkpoints.INDEX, checkpoints.index_of(shards))
        _write_text(folder / checkpoints.MANIFEST, checkpoints.manifest_of(folder, seed))
        return len(tensors), sum(path.stat().st_size for path in folder.iterdir()), f" of {type(model).__name__}"


def _bytes_of(tensor: torch.Tensor) -> Array:
    array: Array = tensor.contiguous().view(-1).view(torch.uint8).numpy()
    return array


class _ScratchFile:
    """A `Store` that keeps a tensor on disk, for an initialisation rule that must compute it in memory."""

    def __init__(self, path: Path, like: torch.Tensor) -> None:
        self._path = path
        self._like = like

    def save(self, tensor: torch.Tensor) -> None:
        self._path.write_bytes(_bytes_of(tensor).data)

    def load(self) -> torch.Tensor:
        if not self._path.exists():  # a buffer that the constructor made off the meta device
            return self._like.clone(memory_format=torch.contiguous_format)
        tensor = torch.empty(self._like.shape, dtype=self._like.dtype, device="cpu")
        with open(self._path, "rb") as file:
            file.readinto(_bytes_of(tensor).data)
        return tensor


def _saved_contents(model: Any, seed: int, client: BaseClient, scratch: Path) -> dict[str, Contents]:
    """Initialises the model as `init_` does, and returns the contents of each untied key of its state dict."""
    entries = entries_of(model)
    stores = {entry: _ScratchFile(scratch / str(number), entry.tensor) for number, entry in enumerate(entries)}
    contents = record(model, seed, client, stores)
    by_id = {id(place.tensor): contents[entry] for entry in entries for place in entry.places}
    state = {
        name: tensor
        for name, tensor in model.state_dict(keep_vars=True).items()
        if name not in model.all_tied_weights_keys
    }
    if not state:
        raise InvalidArgument(f"{type(model).__name__} has no weights with this config")
    return {name: by_id[id(tensor)] for name, tensor in state.items()}


def _write_shard(
    path: Path,
    tensors: Mapping[str, Tensor | Hashed],
    makers: Mapping[str, Callable[[], torch.Tensor]],
    client: BaseClient,
    device: str | None,
    advance: Callable[[int], object],
) -> None:
    recorded = dict(tensors)
    with open(path, "xb") as file:
        file.write(safetensors.preamble(recorded))
        with writing.Writer(file) as writer:
            for name, tensor in tensors.items():
                if isinstance(tensor, Hashed):
                    recorded[name] = tensor._replace(sha256=_write_hashed(makers[name](), writer, advance))
                    continue
                with about(shown(name)), client.stream(tensor.recipe, device=device, select=tensor.select) as stream:
                    writer.write(stream, advance)
        file.seek(0)
        file.write(safetensors.preamble(recorded))  # now with the hashes
        file.flush()
        os.fsync(file.fileno())


def _write_hashed(tensor: torch.Tensor, writer: writing.Writer, advance: Callable[[int], object]) -> str:
    data = _bytes_of(tensor)
    digest = hashlib.sha256()
    for chunk in np.split(data, range(CHUNK_BYTES, data.size, CHUNK_BYTES)):
        writer.write([chunk], advance)
        digest.update(chunk.data)
    writer.wait()
    return digest.hexdigest()


def _write_text(path: Path, text: str) -> None:
    data = text.encode()
    with drafts.opened(str(path), len(data)) as file:
        file.write(data)
