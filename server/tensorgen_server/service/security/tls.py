"""The server's certificate, and the authorities and subjects of its clients."""

from __future__ import annotations

import re
import ssl
from collections.abc import Mapping
from typing import Any, NamedTuple

import grpc

from tensorgen.values.errors import InvalidArgument
from tensorgen_server.service.security.reloading import Reloading
from tensorgen_server.settings import Settings

_SHORT_NAMES = {
    "commonName": "CN",
    "countryName": "C",
    "domainComponent": "DC",
    "givenName": "GN",
    "localityName": "L",
    "organizationalUnitName": "OU",
    "organizationName": "O",
    "stateOrProvinceName": "ST",
    "streetAddress": "street",
    "surname": "SN",
    "userId": "UID",
}


class _Loaded(NamedTuple):
    for_grpc: Any
    for_http: ssl.SSLContext


class Certificates(Reloading[_Loaded]):
    """The contents of --tls-key, --tls-cert and --tls-client-ca."""

    @classmethod
    def of(cls, settings: Settings) -> Certificates | None:
        """Reads the files, or returns None if TLS is off."""
        paths = {name: getattr(settings, name) for name in ("tls_key", "tls_cert", "tls_client_ca")}
        paths = {name: path for name, path in paths.items() if path is not None}
        if paths and (missing := {"tls_cert", "tls_key"} - set(paths)):
            raise InvalidArgument.about(min(missing), None, "--tls-cert and --tls-key together")
        return cls(paths) if paths else None

    def parse(self, contents: Mapping[str, bytes]) -> _Loaded:
        """Loads and checks the files. For a bad one, gRPC would only say that it cannot bind."""
        cert = self.paths["tls_cert"]
        key = self.paths["tls_key"]
        client_ca = self.paths.get("tls_client_ca")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(cert, key, password="")
        except ssl.SSLError as error:
            expected = f"a PEM certificate whose unencrypted key is in {key} ({error.reason or 'not PEM'})"
            raise InvalidArgument.about("tls_cert", cert, expected) from None
        if client_ca is not None:
            try:
                context.load_verify_locations(client_ca)
            except ssl.SSLError:
                raise InvalidArgument.about("tls_client_ca", client_ca, "PEM certificates") from None
            context.verify_mode = ssl.CERT_REQUIRED
            context.options |= ssl.OP_NO_TICKET  # a resumed session would skip the check against new authorities
            context.num_tickets = 0
        roots = None if client_ca is None else contents[client_ca]
        return _Loaded(grpc.ssl_server_certificate_configuration([(contents[key], contents[cert])], roots), context)

    def credentials(self) -> grpc.ServerCredentials:
        """Returns credentials for a gRPC server, which asks before each handshake whether they have changed."""
        given = self.value.for_grpc

        def take_new() -> Any:
            nonlocal given
            before, given = given, self.value.for_grpc
            return None if given is before else given

        return grpc.dynamic_ssl_server_credentials(given, take_new, "tls_client_ca" in self.paths)

    def context(self) -> ssl.SSLContext:
        """Returns a context for an HTTP server, which passes each handshake to the latest files."""
        first = self.value.for_http
        first.sni_callback = lambda connection, *_: setattr(connection, "context", self.value.for_http)
        return first


def subject_of(certificate: Mapping[str, Any]) -> str:
    """Returns the subject of a certificate from `ssl`, spelled as gRPC spells it: by RFC 2253, in ASCII."""

    def escaped(value: str) -> str:
        value = re.sub(r'[,+"\\<>;]|^[# ]| \Z', r"\\\g<0>", value)
        return re.sub(r"[^ -~]", lambda match: "".join(f"\\{byte:02X}" for byte in match[0].encode()), value)

    return ",".join(
        "+".join(f"{_SHORT_NAMES.get(key, key)}={escaped(value)}" for key, value in reversed(part))
        for part in reversed(certificate.get("subject", ()))
    )
