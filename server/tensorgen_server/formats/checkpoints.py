"""The files of a model's folder in the layout of transformers, and the manifest that lists their digests."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from tensorgen import InvalidArgument
from tensorgen.values import documents
from tensorgen_server.formats import safetensors
from tensorgen_server.formats.contents import Hashed, Tensor

CONFIG = "config.json"
INDEX = "model.safetensors.index.json"
MANIFEST = "tensorgen.json"

_VERSION = 1


def shards_of(tensors: Mapping[str, Tensor | Hashed], max_bytes: int) -> dict[str, dict[str, Tensor | Hashed]]:
    """Returns the tensors of each file. Only a file with one tensor has more than `max_bytes` of data."""
    groups: list[dict[str, Tensor | Hashed]] = []
    size = 0
    for name, tensor in tensors.items():
        if not groups or size + tensor.nbytes > max_bytes:
            groups.append({})
            size = 0
        groups[-1][name] = tensor
        size += tensor.nbytes
    numbers = [f"-{at:05}-of-{len(groups):05}" if len(groups) > 1 else "" for at in range(1, len(groups) + 1)]
    return {
        f"model{number}{safetensors.SUFFIX}": safetensors.in_file_order(group)
        for number, group in zip(numbers, groups, strict=True)
    }


def index_of(shards: Mapping[str, Mapping[str, Tensor | Hashed]]) -> str:
    """Returns the text of the index."""
    total = sum(tensor.nbytes for tensors in shards.values() for tensor in tensors.values())
    files = {name: file for file, tensors in shards.items() for name in tensors}
    return json.dumps({"metadata": {"total_size": total}, "weight_map": files}, indent=2, sort_keys=True) + "\n"


def digest_of(path: Path) -> str:
    """Returns the SHA-256 of a file. For a shard it covers only the header, which determines all other bytes."""
    with open(path, "rb") as file:
        is_shard = path.suffix == safetensors.SUFFIX
        return hashlib.sha256(
            safetensors.read_header_text(file) if is_shard else file.read(documents.MOST_LENGTH)
        ).hexdigest()


def manifest_of(folder: Path, seed: int) -> str:
    """Returns the text of the manifest for the files that are in a folder."""
    files = {path.name: digest_of(path) for path in sorted(folder.iterdir())}
    return json.dumps({"version": _VERSION, "seed": str(seed), "files": files}, indent=2) + "\n"


def read_manifest(folder: Path) -> dict[str, object]:
    """Returns the digest of each file, by its name."""
    if not (folder / MANIFEST).is_file():
        raise InvalidArgument(f"it has no {MANIFEST}, which `export --from-config` writes: verify one file at a time")
    with open(folder / MANIFEST, "rb") as file:
        manifest = documents.loads(file.read(documents.MOST_LENGTH + 1))
    if manifest.get("version") != _VERSION:
        raise InvalidArgument.about("version", manifest.get("version"), f"{_VERSION} in {MANIFEST}")
    files = manifest.get("files")
    if (
        not isinstance(files, dict)
        or not files
        or any(Path(name).name != name or not name.isprintable() for name in files)
    ):
        raise InvalidArgument.about("files", files, f"the names of files beside {MANIFEST}")
    return files
