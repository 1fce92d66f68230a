"""TLS and bearer tokens, from files that may change while the server runs."""

from __future__ import annotations

import functools
import hashlib
import hmac
import re
import ssl
import threading
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from tensorgen.values.errors import InvalidArgument, Unauthenticated
from tensorgen_server.service.calls import Calls
from tensorgen_server.service.rotation import Rotating
from tensorgen_server.settings import Settings

_OPEN_TO_ALL = "/grpc.health.v1.Health/"
_CHECK_SECONDS = 1.0


class Security:
    """What a server's settings demand of callers. A thread follows the files, since reading one can block."""

    def __init__(self, settings: Settings, calls: Calls) -> None:
        self._is_mutual = settings.tls_client_ca is not None
        self._tls: Rotating[Any] | None = None
        self.interceptors: list[TokenCheck] = []
        self._files: list[Rotating[Any]] = []
        paths = {name: getattr(settings, name) for name in ("tls_key", "tls_cert", "tls_client_ca")}
        if paths := {name: path for name, path in paths.items() if path is not None}:
            if missing := {"tls_cert", "tls_key"} - set(paths):
                raise InvalidArgument.about(min(missing), None, "--tls-cert and --tls-key together")
            self._tls = Rotating(paths, functools.partial(_certificates, paths))
            self._files.append(self._tls)
        if settings.token_file is not None:
            tokens = Rotating({"token_file": settings.token_file}, functools.partial(_digests, settings.token_file))
            self.interceptors.append(TokenCheck(tokens, calls))
            self._files.append(tokens)
        self._closed = threading.Event()
        if self._files:
            threading.Thread(target=self._follow, name="tensorgen-secrets", daemon=True).start()

    def credentials(self) -> grpc.ServerCredentials | None:
        """For one gRPC server, which asks before each handshake whether they have changed."""
        if (tls := self._tls) is None:
            return None
        given = tls.value

        def take_new() -> Any:
            nonlocal given
            before, given = given, tls.value
            return None if given is before else given

        return grpc.dynamic_ssl_server_credentials(given, take_new, self._is_mutual)

    def _follow(self) -> None:
        while not self._closed.wait(_CHECK_SECONDS):
            for files in self._files:
                files.check()

    def close(self) -> None:
        """Ends the thread."""
        self._closed.set()


def _certificates(paths: dict[str, str], key_pem: bytes, chain: bytes, roots: bytes | None = None) -> Any:
    """Checked here, because gRPC would only say that it cannot bind."""
    cert, key, client_ca = paths["tls_cert"], paths["tls_key"], paths.get("tls_client_ca")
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
    return grpc.ssl_server_certificate_configuration([(key_pem, chain)], roots)


def _digests(path: str, text: bytes) -> list[bytes]:
    """Of a file's tokens. Digests have one length, so comparing them tells nothing of a token's."""
    lines = [line.strip() for line in text.removeprefix(b"\xef\xbb\xbf").splitlines()]
    tokens = list(filter(None, lines))
    if not tokens or not all(re.fullmatch(rb"[!-~]+", token) for token in tokens):
        raise InvalidArgument.about("token_file", path, "one token on each line, in printable ASCII without spaces")
    return [hashlib.sha256(token).digest() for token in tokens]


class TokenCheck(grpc.aio.ServerInterceptor):
    """Refuses, before reading its request, every call but a health check that lacks a known token."""

    def __init__(self, digests: Rotating[list[bytes]], calls: Calls) -> None:
        self._digests = digests
        self._refusal: Any = grpc.stream_stream_rpc_method_handler(calls.serving("Unauthenticated", self._refuse))

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any) -> Any:
        given = next((value for key, value in handler_call_details.invocation_metadata if key == "authorization"), "")
        scheme, _, token = given.partition(" ")
        digest = hashlib.sha256(token.strip().encode(errors="replace")).digest()
        matches = [hmac.compare_digest(digest, known) for known in self._digests.value]
        if (any(matches) and scheme.lower() == "bearer") or handler_call_details.method.startswith(_OPEN_TO_ALL):
            return await continuation(handler_call_details)
        return self._refusal

    @staticmethod
    async def _refuse(*_: object) -> None:
        raise Unauthenticated(
            "token: expected 'authorization: Bearer TOKEN' with one that the server knows", field="token"
        )
