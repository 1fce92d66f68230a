"""Structured logs: one line for each event, whatever text a caller sent."""

from __future__ import annotations

import atexit
import contextlib
import datetime
import json
import logging
import logging.handlers
import os
import queue
import sys
import threading
from typing import Any

from tensorgen import __version__
from tensorgen.remote.links import is_loopback
from tensorgen_server.service.telemetry.record import CallRecord
from tensorgen_server.settings import Settings

_log = logging.getLogger(__name__)
_call_log = logging.getLogger("tensorgen_server.calls")

_BACKLOG = 10_000
_STDERR_DESCRIPTOR = 2
_FLUSH_SECONDS = 2.0
"""How long an exit waits for the backlog to be read."""


def announce(settings: Settings, address: str, http: str | None, metrics: str | None, devices: list[str]) -> None:
    """Logs that a server is ready at these addresses."""
    for each in (address, http):
        if each and not is_loopback(each) and not settings.needs_authentication:
            _log.warning(
                "anyone who can reach %s can use it: set --token-file or --tls-client-ca for authentication", each
            )
    facts = {"version": __version__, "devices": devices, "http": http, "metrics": metrics}
    _log.info("listening on %s", address, extra={"facts": facts})


def log_call(call: CallRecord) -> None:
    """Logs a call that has ended."""
    level = logging.DEBUG if call.code == "OK" else logging.INFO
    if _call_log.isEnabledFor(level):
        facts = {
            "request_id": call.request_id,
            "caller": call.caller,
            "peer": call.peer,
            "protocol": call.protocol,
            "operation": call.operation,
            "device": call.device,
            "code": call.code,
            "bytes": call.sent,
            "seconds": round(call.seconds, 6),
        }
        facts |= {key: value for key, value in (("status", call.http_status), ("error", call.problem)) if value}
        _call_log.log(level, "call", extra={"facts": facts})


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.timezone.utc).isoformat(timespec="milliseconds")
        level = record.levelname.lower()
        message = record.getMessage()
        facts: dict[str, Any] = dict(getattr(record, "facts", {}))
        if record.exc_info:
            facts["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps({"time": time, "level": level, "message": message} | facts)
        pairs = (f"{key}={json.dumps(value)}" for key, value in facts.items())
        return " ".join((time, level, message.encode("unicode_escape").decode(), *pairs))


class _DroppingHandler(logging.handlers.QueueHandler):
    """Drops lines, rather than stop the event loop, when nothing reads the log."""

    def enqueue(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(queue.Full):
            self.queue.put_nowait(record)


def _write(backlog: queue.Queue[logging.LogRecord | None]) -> None:
    """Writes lines until None. It bypasses `sys.stderr` and logging's handlers, whose locks Python takes at exit."""
    while (record := backlog.get()) is not None:
        line = f"{record.getMessage()}\n".encode()
        with contextlib.suppress(OSError):  # the reader has gone
            while line:
                line = line[os.write(_STDERR_DESCRIPTOR, line) :]


def _flush(backlog: queue.Queue[logging.LogRecord | None], writer: threading.Thread) -> None:
    with contextlib.suppress(queue.Full):
        backlog.put(None, timeout=_FLUSH_SECONDS)
        writer.join(_FLUSH_SECONDS)


def configure(level: str, style: str) -> None:
    """Sends this process's logs to standard error."""
    backlog: queue.Queue[logging.LogRecord | None] = queue.Queue(_BACKLOG)
    handler = _DroppingHandler(backlog)
    handler.setFormatter(_Formatter(style == "json" or (style == "auto" and not sys.stderr.isatty())))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("tensorgen_server").setLevel(level.upper())
    writer = threading.Thread(target=_write, args=(backlog,), name="tensorgen-log", daemon=True)
    writer.start()
    atexit.register(_flush, backlog, writer)
