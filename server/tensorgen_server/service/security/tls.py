"""The server's certificate, and the authorities of its clients."""

from __future__ import annotations

import ssl
from typing import Any

import grpc

from tensorgen.values.errors import InvalidArgument
from tensorgen_server.service.security.reloading import Reloading
from tensorgen_server.settings import Settings


class Certificates(Reloading[Any]):
    """The contents of --tls-key, --tls-cert and --tls-client-ca."""

    @classmethod
    def of(cls, settings: Settings) -> Certificates | None:
        """Reads the files, or returns None if TLS is off."""
        paths = {name: getattr(settings, name) for name in ("tls_key", "tls_cert", "tls_client_ca")}
        paths = {name: path for name, path in paths.items() if path is not None}
        if paths and (missing := {"tls_cert", "tls_key"} - set(paths)):
            raise InvalidArgument.about(min(missing), None, "--tls-cert and --tls-key together")
        return cls(paths) if paths else None

    def parse(self, *contents: bytes) -> Any:
        """Checks the files too, because gRPC would only say that it cannot bind."""
        cert, key, client_ca = self.paths["tls_cert"], self.paths["tls_key"], self.paths.get("tls_client_ca")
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
        key_pem, chain, *roots = contents
        return grpc.ssl_server_certificate_configuration([(key_pem, chain)], *roots)

    def credentials(self) -> grpc.ServerCredentials:
        """Returns credentials for a gRPC server, which asks before each handshake whether they have changed."""
        given = self.value

        def take_new() -> Any:
            nonlocal given
            before, given = given, self.value
            return None if given is before else given

        return grpc.dynamic_ssl_server_credentials(given, take_new, "tls_client_ca" in self.paths)
