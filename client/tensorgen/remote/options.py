"""Settings of a remote client."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import grpc

from tensorgen.values.arguments import as_seconds, as_whole
from tensorgen.values.errors import InvalidArgument

Pem: TypeAlias = str | os.PathLike[str] | bytes
"""The path of a PEM file, or its contents."""

_LEFT_OUT = b"left out"
"""Replaces a private key in the pickle of a sampler or a generator."""


@dataclass(frozen=True)
class Tls:
    """Says how a client verifies the server, and for mutual TLS how it identifies itself.

    `ca`, `cert` and `key` are each the path of a PEM file, or its contents.

    Args:
        ca: The certificate authorities to trust. Default: gRPC's bundle of public authorities.
        cert: The client's certificate chain, for mutual TLS.
        key: The private key of `cert`.
        server_name: The name to expect in the server's certificate. Default: the target's host.

    Raises:
        InvalidArgument: Only one of `cert` and `key` is given.

    Example:
        >>> tls = tensorgen.Tls(server_name="tensorgen.internal")
        >>> secure = tensorgen.Client("localhost:50051", tls=tls)
    """

    ca: Pem | None = field(default=None, repr=False)
    cert: Pem | None = field(default=None, repr=False)
    key: Pem | None = field(default=None, repr=False)
    server_name: str | None = None

    def __post_init__(self) -> None:
        if (self.cert is None) != (self.key is None):
            raise InvalidArgument.about("tls.key" if self.key is None else "tls.cert", None, "cert and key together")

    def credentials(self) -> grpc.ChannelCredentials:
        """Reads the files, and returns gRPC's credentials."""
        return grpc.ssl_channel_credentials(*self.read())

    def read(self) -> tuple[bytes | None, ...]:
        """Returns the current contents of `ca`, `key` and `cert`."""
        return _read("ca", self.ca), _read("key", self.key), _read("cert", self.cert)

    def _without_key(self) -> Tls:
        return self if _contents(self.key) is None else replace(self, key=_LEFT_OUT)


def _contents(pem: Pem | None) -> bytes | None:
    """Returns the PEM data if it was given directly, or None if a path was given."""
    if isinstance(pem, str) and "-----BEGIN" in pem:
        return pem.encode()
    return pem if isinstance(pem, bytes) else None


def _read(name: str, pem: Pem | None) -> bytes | None:
    if pem == _LEFT_OUT:
        problem = "a pickled sampler or generator does not keep a private key's contents: give Tls the key's path"
        raise InvalidArgument(f"tls.key: {problem}", field="tls.key")
    if pem is None:
        return None
    if (contents := _contents(pem)) is not None:
        return contents
    try:
        return Path(os.fsdecode(pem)).read_bytes()
    except OSError as error:
        raise InvalidArgument.about(f"tls.{name}", str(pem), f"a readable PEM file ({error.strerror})") from None


@dataclass(frozen=True)
class Retry:
    """Says how a client retries when a server cannot be reached or a stream breaks.

    A round is one attempt on each replica. The count of rounds restarts whenever the call receives new data.

    Args:
        rounds: The number of failed rounds after which the call raises `Unavailable`. A round that finds a busy
            replica does not count. With 1, the call never waits, even for a busy replica.
        first_delay: Seconds to wait after the first failed round. The delay doubles with each round, and has jitter.
        max_delay: The maximum delay in seconds, before jitter.

    Raises:
        InvalidArgument: `rounds` is under 1, or a delay is negative.

    Example:
        >>> patient = tensorgen.Client("localhost:50051", retry=tensorgen.Retry(rounds=20, max_delay=5))
    """

    rounds: int = 8
    first_delay: float = 0.05
    max_delay: float = 2.0

    def __post_init__(self) -> None:
        vars(self).update(
            rounds=as_whole("retry.rounds", self.rounds, 1),
            first_delay=as_seconds("retry.first_delay", self.first_delay),
            max_delay=as_seconds("retry.max_delay", self.max_delay),
        )
