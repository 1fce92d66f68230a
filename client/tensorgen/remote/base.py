"""The constructor that `Client` and `AsyncClient` share."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from typing import ClassVar, TypeVar

from tensorgen.remote.options import Retry, Tls
from tensorgen.remote.replicas import Replicas
from tensorgen.values.eager import runs_eagerly

_C = TypeVar("_C", bound="RemoteClient")


@runs_eagerly("__init__")
class RemoteClient:
    """Holds the settings and the connections of a client."""

    _is_asynchronous: ClassVar[bool]

    def __init__(
        self,
        target: str | Sequence[str] = "localhost:50051",
        *,
        timeout: float | None = None,
        token: str | None = None,
        token_file: str | os.PathLike[str] | None = None,
        tls: Tls | bool | None = None,
        retry: Retry | None = None,
    ) -> None:
        self._replicas = Replicas(target, timeout, token, tls, retry, self._is_asynchronous, token_file)
        self._replicas.check_credentials()

    def _without_secrets(self: _C) -> _C:
        twin = copy.copy(self)
        twin._replicas = self._replicas.without_secrets()
        return twin
