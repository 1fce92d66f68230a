"""Keeps a client's secrets out of the pickles of samplers and generators, which end up in checkpoints."""

from __future__ import annotations

import copy
import operator
from multiprocessing.reduction import ForkingPickler
from types import MethodType
from typing import Any


class HasSecrets:
    """The base of clients, which may hold a token or a private key."""

    def _without_secrets(self) -> HasSecrets:
        """Returns a client with the same settings, but no token or private key in them."""
        return self


class HoldsClient:
    """The base of objects that hold a client, or a bound method of one.

    A pickle of the object has the client without its secrets. A copy keeps them, and so does a pickle that
    `multiprocessing` sends to a worker.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {name: _Held(value) if _is_client(value) else value for name, value in vars(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Only `copy.copy` passes the wrapper itself.
        vars(self).update({name: value.client if isinstance(value, _Held) else value for name, value in state.items()})


def _is_client(value: object) -> bool:
    return isinstance(value.__self__ if isinstance(value, MethodType) else value, HasSecrets)


class _Held:
    """Wraps a client while it is pickled. It unpickles as the client itself, so no pickle names this class."""

    def __init__(self, client: HasSecrets | MethodType) -> None:
        self.client = client

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.client, MethodType):
            return getattr, (_Held(self.client.__self__), self.client.__name__)  # type: ignore[arg-type]
        return _reduced_to(self.client._without_secrets())

    def __deepcopy__(self, memo: dict[int, Any]) -> HasSecrets | MethodType:
        return copy.deepcopy(self.client, memo)


def _reduced_to(value: object) -> tuple[Any, ...]:
    return operator.getitem, ([value], 0)


ForkingPickler.register(_Held, lambda held: _reduced_to(held.client))
