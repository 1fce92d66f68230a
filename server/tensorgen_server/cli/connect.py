"""The client that a command's flags ask for."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import tensorgen
import tensorgen_server
from tensorgen.remote.tokens import read_token


def connection_of(options: Namespace) -> dict[str, Any]:
    """Returns the keyword arguments of `Client` for the connection flags."""
    files = options.tls_ca, options.tls_client_cert, options.tls_client_key, options.tls_server_name
    return {
        "timeout": options.timeout,
        "token": read_token(options.token_file) if options.token_file else None,  # once, since it may be a pipe
        "tls": tensorgen.Tls(*files) if options.tls or any(files) else None,
        "retry": tensorgen.Retry(rounds=6),
    }


def credential_files(options: Namespace) -> list[str]:
    """Returns the token, certificate and key files that a connection reads."""
    files = options.token_file, options.tls_ca, options.tls_client_cert, options.tls_client_key
    return [file for file in files if file]


def client_of(options: Namespace) -> tensorgen.BaseClient:
    """Returns a client of --server, or a `LocalClient` without that flag."""
    if options.server:
        return tensorgen.Client([target.strip() for target in options.server.split(",")], **connection_of(options))
    return tensorgen_server.LocalClient()
