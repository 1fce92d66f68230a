"""Chooses the client for the functions and samplers of `tensorgen.torch`."""

from __future__ import annotations

import importlib.util

from tensorgen.api.blocking import BaseClient
from tensorgen.api.sampler.base import as_client
from tensorgen.values.errors import InvalidArgument


def client_or_local(client: object, **options: object) -> BaseClient:
    """Returns the client, or for None a `LocalClient` with these options."""
    if client is not None:
        return as_client(client)
    if importlib.util.find_spec("tensorgen_server") is None:
        raise InvalidArgument.about("client", None, "a Client, since only the SDK is installed and not the server")
    return as_client(importlib.import_module("tensorgen_server").LocalClient(**options))
