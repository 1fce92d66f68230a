"""What is reported about one call."""

from __future__ import annotations

import secrets
import time
from collections.abc import Mapping
from typing import Any, ClassVar

from tensorgen.values.errors import TensorgenError
from tensorgen.wire.status import status_of

REQUEST_ID = "x-request-id"

_MAX_PROBLEM_LENGTH = 1000  # clients drop trailers of over 8 KiB


class CallRecord:
    """The data for a call's log line, metrics and span.

    `method`, `operation`, `device` and `token_name` are metric labels, so they never hold text from the client.
    """

    protocol: ClassVar[str]
    """`grpc` or `http`."""
    token_name = ""
    """The name of the file that holds its token, if --token-file is a folder."""
    caller = ""
    """`token_name`, or else the subject of the client's certificate."""
    http_status: int | None = None
    device = ""
    sent = 0
    """Bytes of response messages."""
    seconds = 0.0
    code = "OK"
    """The name of its gRPC status code."""
    error: TensorgenError | None = None
    _request_id = ""

    def __init__(self, method: str, metadata: Mapping[str, Any], host: str, port: int | None) -> None:
        self.method = method
        self.operation = method.lower()
        self.metadata = metadata
        self.host = host.removeprefix("::ffff:")
        """The client's IP address, or empty over a Unix socket."""
        self.port = port
        self.started = time.perf_counter()

    def fail(self, error: TensorgenError) -> None:
        """Records the error, unless an earlier one has ended the call."""
        if self.error is None:
            # Its frames hold requests and responses, and the status may wait long behind an unread message.
            error.__traceback__ = error.__context__ = None
            self.error = error
            self.code = status_of(error)[0]

    @property
    def peer(self) -> str:
        """The client's `host:port`, or `unix`."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if host else "unix"

    @property
    def problem(self) -> str:
        """The error's text, or an empty string."""
        return str(self.error or "")[:_MAX_PROBLEM_LENGTH]

    @property
    def request_id(self) -> str:
        """The caller's `x-request-id`, or a new one."""
        if not self._request_id:
            given = self.metadata.get(REQUEST_ID, "")[:128]
            self._request_id = given if given and given.isascii() and given.isprintable() else secrets.token_hex(8)
        return self._request_id
