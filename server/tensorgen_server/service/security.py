"""TLS and bearer tokens."""

from __future__ import annotations

import hashlib
import hmac
import re
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import grpc

from tensorgen.values.errors import InvalidArgument, Unauthenticated
from tensorgen_server.service.calls import Calls
from tensorgen_server.settings import Settings

_OPEN_TO_ALL = "/grpc.health.v1.Health/"


def _read(name: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidArgument.about(name, path, f"a readable file ({error.strerror})") from None


def tls_credentials(settings: Settings) -> grpc.ServerCredentials | None:
    """The server's credentials, checked here because gRPC would only say that it cannot bind."""
    cert, key, client_ca = settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if cert is None and key is None and client_ca is None:
        return None
    if cert is None or key is None:
        raise InvalidArgument.about("tls_key" if cert else "tls_cert", None, "--tls-cert and --tls-key together")
    pair, roots = (_read("tls_key", key), _read("tls_cert", cert)), client_ca and _read("tls_client_ca", client_ca)
    checker = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        checker.load_cert_chain(cert, key, password="")
    except ssl.SSLError as error:
        expected = f"a PEM certificate whose unencrypted key is in {key} ({error.reason or 'not PEM'})"
        raise InvalidArgument.about("tls_cert", cert, expected) from None
    try:
        if client_ca is not None:
            checker.load_verify_locations(client_ca)
    except ssl.SSLError:
        raise InvalidArgument.about("tls_client_ca", client_ca, "PEM certificates") from None
    return grpc.ssl_server_credentials([pair], roots or None, require_client_auth=client_ca is not None)


def read_tokens(path: str) -> list[bytes]:
    """The digests of a file's tokens. Digests have one length, so comparing them tells nothing of a token's."""
    lines = [line.strip() for line in _read("token_file", path).removeprefix(b"\xef\xbb\xbf").splitlines()]
    tokens = list(filter(None, lines))
    if not tokens or not all(re.fullmatch(rb"[!-~]+", token) for token in tokens):
        raise InvalidArgument.about("token_file", path, "one token on each line, in printable ASCII without spaces")
    return [hashlib.sha256(token).digest() for token in tokens]


class TokenCheck(grpc.aio.ServerInterceptor):
    """Refuses, before reading its request, every call but a health check that lacks a known token."""

    def __init__(self, digests: list[bytes], calls: Calls) -> None:
        self._digests = digests
        self._refusal: Any = grpc.stream_stream_rpc_method_handler(calls.serving("Unauthenticated", self._refuse))

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any) -> Any:
        given = next((value for key, value in handler_call_details.invocation_metadata if key == "authorization"), "")
        scheme, _, token = given.partition(" ")
        digest = hashlib.sha256(token.strip().encode(errors="replace")).digest()
        matches = [hmac.compare_digest(digest, known) for known in self._digests]
        if (any(matches) and scheme.lower() == "bearer") or handler_call_details.method.startswith(_OPEN_TO_ALL):
            return await continuation(handler_call_details)
        return self._refusal

    @staticmethod
    async def _refuse(*_: object) -> None:
        raise Unauthenticated(
            "token: expected 'authorization: Bearer TOKEN' with one that the server knows", field="token"
        )
