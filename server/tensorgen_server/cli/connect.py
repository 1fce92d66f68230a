"""The client that a command's flags ask for."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

import tensorgen
import tensorgen_server


def connection_of(options: Namespace) -> dict[str, Any]:
    """The arguments of `Client`, after its target."""
    files = options.tls_ca, options.tls_client_cert, options.tls_client_key, options.tls_server_name
    text = Path(options.token_file).read_text("utf-8-sig", "replace") if options.token_file else None
    return {
        "timeout": options.timeout,
        "token": text and text.strip().partition("\n")[0],
        "tls": tensorgen.Tls(*files) if options.tls or any(files) else None,
        "retry": tensorgen.Retry(rounds=6),
    }


def client_of(options: Namespace) -> tensorgen.BaseClient:
    """A client of --server, or else one in this process."""
    if options.server:
        return tensorgen.Client([target.strip() for target in options.server.split(",")], **connection_of(options))
    return tensorgen_server.LocalClient()
