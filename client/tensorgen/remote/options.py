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
"""Stands for a private key in the pickle of a sampler or a generator."""


@dataclass(frozen=True)
class Tls:
    """How to check the server, and for mutual TLS how to prove oneself."""

    ca: Pem | None = field(default=None, repr=False)
    """The authorities to trust. Default: gRPC's bundle of public ones."""
    cert: Pem | None = field(default=None, repr=False)
    """This client's certificate chain."""
    key: Pem | None = field(default=None, repr=False)
    """The private key of `cert`."""
    server_name: str | None = None
    """The name to expect in the server's certificate. Default: the host dialled."""

    def __post_init__(self) -> None:
        if (self.cert is None) != (self.key is None):
            raise InvalidArgument.about("tls.key" if self.key is None else "tls.cert", None, "cert and key together")

    def credentials(self) -> grpc.ChannelCredentials:
        """Reads the files."""
        return grpc.ssl_channel_credentials(*self.read())

    def read(self) -> tuple[bytes | None, ...]:
        """The authorities, the key and the certificate, as they are now."""
        return _read("ca", self.ca), _read("key", self.key), _read("cert", self.cert)

    def _without_key(self) -> Tls:
        return self if _contents(self.key) is None else replace(self, key=_LEFT_OUT)


def _contents(pem: Pem | None) -> bytes | None:
    """Returns None for a path."""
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
    """How a call goes on when a server cannot be reached or a stream breaks."""

    rounds: int = 8
    """How often to try every replica without receiving a new byte. Rounds that find a busy replica do not count.

    1 never waits, not even for a busy replica.
    """
    first_delay: float = 0.05
    """Seconds to wait after the first such round; it doubles each time, with jitter."""
    max_delay: float = 2.0
    """The longest wait, in seconds."""

    def __post_init__(self) -> None:
        vars(self).update(
            rounds=as_whole("retry.rounds", self.rounds, 1),
            first_delay=as_seconds("retry.first_delay", self.first_delay),
            max_delay=as_seconds("retry.max_delay", self.max_delay),
        )
