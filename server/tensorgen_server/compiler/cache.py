"""Keeps compiled kernels on disk.

Numba's own cache does not notice a change in a helper's file, refuses a read-only folder, and can mix up entries when
two processes write at once. Here an entry's name is a hash of everything that its code depends on, so an entry is
never stale.
"""

from __future__ import annotations

import functools
import hashlib
import logging
import os
import sys
import uuid
from pathlib import Path

import numpy as np

import tensorgen.values

_SERVER = Path(__file__).parents[1]
_ABOVE_KERNELS = (
    "cli",
    "processes",
    "service",
    "formats",
    "arguments",
    "engine",
    "workers",
    "backends",
    "conformance.py",
)
"""The layers that no kernel can import, as import-linter ensures. Every other file is part of the cache's key."""

_DIGEST_BYTES = 32

in_memory: dict[str, bytes] = {}
"""Entries that this process or its compiling children could not write to disk."""

_log = logging.getLogger(__name__)


def sources() -> list[Path]:
    """Returns the files that kernels can depend on: the server's lower layers, and the SDK's `values` package."""
    own = [path for path in _SERVER.rglob("*") if path.relative_to(_SERVER).parts[0] not in _ABOVE_KERNELS]
    values = Path(tensorgen.values.__file__).parent.rglob("*")
    return [path for path in (*sorted(own), *sorted(values)) if path.suffix in (".py", ".json")]


@functools.cache
def _version() -> str:
    digest = hashlib.sha256(f"{np.__version__} {sys.implementation.cache_tag}".encode())
    for path in sources():
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def folder() -> Path:
    """Returns the folder of this version's entries, under TENSORGEN_CACHE_DIR or in the user's cache.

    Raises FileNotFoundError if that is in a home folder and the user has none. A shared temporary folder would not be
    a safe fallback, since entries are machine code.
    """
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = os.path.expanduser(os.environ.get("TENSORGEN_CACHE_DIR") or os.path.join(user_cache, "tensorgen"))
    if root.startswith("~"):
        raise FileNotFoundError(f"{root}: there is no such home folder")
    return Path(root, _version())


def entry_name(kernel: str, *facts: object) -> str:
    """Returns the name of a kernel's entry. `facts` are what its code depends on, other than the sources."""
    return f"{kernel}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"


def load(name: str) -> bytes | None:
    """Returns an entry, or None if it is absent or was truncated by a crash or a full disk."""
    try:
        stored = (folder() / name).read_bytes()
    except OSError:
        stored = b""
    digest = stored[:_DIGEST_BYTES]
    payload = stored[_DIGEST_BYTES:]
    return payload if hashlib.sha256(payload).digest() == digest else in_memory.get(name)


def save(name: str, payload: bytes) -> None:
    """Writes an entry atomically, or keeps it in memory if it cannot be written."""
    try:
        draft = folder() / uuid.uuid4().hex
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(folder() / name)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        _log.debug("cannot cache %s: %s", name, error)
        in_memory[name] = payload
