"""Keeps compiled kernels on disk.

Numba's own cache does not notice a change in a helper's file, refuses a read-only folder, and can mix up entries when
two processes write at once. Here an entry's name covers all that its code depends on, so it is right or absent.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

_log = logging.getLogger(__name__)


def cache_root() -> Path:
    """TENSORGEN_CACHE_DIR, or a folder in the user's cache."""
    chosen = os.environ.get("TENSORGEN_CACHE_DIR")
    return Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tensorgen"))


@functools.cache
def _version() -> str:
    digest = hashlib.sha256(f"{numba.__version__} {sys.implementation.cache_tag}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*")):
        if path.suffix in (".py", ".json"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class KernelCache:
    """What a Numba dispatcher needs of a cache."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def cache_path(self) -> str:
        return str(cache_root() / _version())

    def _entry(self, signature: Any, codegen: Any) -> Path:
        key = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode())  # the tuple names the CPU
        return Path(self.cache_path, f"{self._name}-{key.hexdigest()[:16]}")

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first refresh the context, which imports its whole library. Kernels link to none of that.
        try:
            stored = self._entry(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        if hashlib.sha256(stored[32:]).digest() != stored[:32]:  # cut short by a crash or a full disk
            return None
        return CompileResult._rebuild(context, *pickle.loads(stored[32:]))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        entry, payload = self._entry(signature, compiled.codegen), dumps(compiled._reduce())
        draft = entry.with_name(uuid.uuid4().hex)
        try:
            entry.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(entry)
        except OSError as error:
            _log.debug("cannot cache %s: %s", self._name, error)
            with contextlib.suppress(OSError):
                draft.unlink()

    def flush(self) -> None:
        """Entries are never stale."""
