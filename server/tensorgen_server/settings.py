"""The server's settings. Each is a flag, a TENSORGEN_* variable and an argument of `Server`.

This module imports nothing heavy, so that `--help` is quick.
"""

from __future__ import annotations

import dataclasses
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

_UNITS = {"": 1} | {
    prefix + infix: base ** (power + 1)
    for power, prefix in enumerate("kmgtp")
    for infix, base in (("", 1000), ("i", 1024))
}
_QUANTITY = re.compile(r"(\d[\d_]*(?:\.\d*)?(?:e\+?\d{1,2})?) ?([kmgtp]i?)?b?", re.IGNORECASE)
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_DURATION = r"(\d+(?:\.\d+)?|\.\d+)(ms|sec|min|s|m|h)"

UNIX = "unix:"
"""The start of the address of a Unix socket."""


def quantity(value: object) -> int:
    """Parses a positive integer, such as 256, 1e9, 1_000, 512MiB or 2GB."""
    match = _QUANTITY.fullmatch(str(value).strip())
    amount = Fraction(match[1].replace("_", "")) * _UNITS[(match[2] or "").lower()] if match else Fraction(0)
    if amount < 1 or amount.denominator != 1:
        raise ValueError("a whole number above 0, such as 256, 1e9 or 512MiB")
    return int(amount)


def count(value: object) -> int:
    """Parses a quantity or 0."""
    return 0 if str(value).strip() == "0" else quantity(value)


def seconds(value: Any) -> float:
    """Parses a finite, non-negative time: a number of seconds, or a duration such as 500ms, 30s or 1h30m."""
    text = str(value).lower().replace(" ", "")
    try:
        if re.fullmatch(f"(?:{_DURATION})+", text):
            value = sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_DURATION, text))
        if 0 <= (number := float(value)) < math.inf:
            return number
    except (TypeError, ValueError):
        pass
    raise ValueError("a number of seconds, or a duration such as 500ms, 30s or 5m")


def address(value: object) -> str:
    """Parses HOST:PORT, :PORT for all interfaces, or unix:PATH."""
    text = str(value).strip()
    if text.startswith(UNIX) and text != UNIX:
        return text
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise ValueError("HOST:PORT, :PORT or unix:PATH, such as 127.0.0.1:50051")
    return f"{host or '[::]'}:{port}"


def _origins(value: Any) -> tuple[str, ...]:
    """Parses origins into the form that browsers send: lower case, with no final slash and no default port."""
    origins = [re.sub(r"^(http:.*):80$|^(https:.*):443$", r"\1\2", name.lower().rstrip("/")) for name in _names(value)]
    if not all(re.fullmatch(r"\*|[a-z-]+://[\w.:\[\]-]+", origin, re.ASCII) for origin in origins):
        raise ValueError("origins with commas between, such as https://app.example.com, or * for all")
    return tuple(origins)


def _names(value: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, value.split(",") if isinstance(value, str) else value)))


def _setting(default: Any, parse: Callable[[Any], Any], metavar: str, text: str, shown: str = "") -> Any:
    shown = shown or ("none" if default is None else f"{default:g}" if isinstance(default, float) else str(default))
    return dataclasses.field(
        default=default, metadata={"parse": parse, "metavar": metavar, "help": text, "shown": shown}
    )


@dataclass(frozen=True)
class Settings:
    """The settings of one server. Process-wide options, such as logging, are only flags of `tensorgen serve`."""

    listen: str = _setting("127.0.0.1:50051", address, "ADDRESS", "Where to serve gRPC; port 0 picks one and logs it.")
    http_listen: str | None = _setting(None, address, "ADDRESS", "Where to serve HTTP.")
    cors_origins: tuple[str, ...] = _setting(
        (), _origins, "ORIGINS", "The origins whose pages may read HTTP responses, with commas.", "none"
    )
    device: str = _setting("cpu", str, "NAME", "The device for requests that name none.")
    backends: tuple[str, ...] = _setting((), _names, "NAMES", "The backends to load beside cpu, with commas.", "all")
    threads: int | None = _setting(None, quantity, "N", "Threads of the cpu device.", "the CPU quota")
    max_response_bytes: int = _setting(2**40, quantity, "SIZE", "The largest result of one call.", "1TiB")
    max_request_bytes: int = _setting(2**25, quantity, "SIZE", "The largest request; an index takes 8 bytes.", "32MiB")
    max_streams: int = _setting(256, quantity, "N", "Slots for calls in progress; each holds up to about 6 MiB.")
    max_queue: int = _setting(1024, count, "N", "Calls that may wait for one of those slots; 0 refuses them at once.")
    max_memory: int | None = _setting(
        None,
        quantity,
        "SIZE",
        "Memory for large requests, tables of weights and the frameworks' shuffles.",
        "half the memory limit",
    )
    max_skip: int = _setting(2**35, quantity, "N", "Draws that one call may discard, where it cannot jump.", "32Gi")
    stall_timeout: float = _setting(
        600.0, seconds, "TIME", "How long a reader may leave a message unread; 0 is for ever."
    )
    give_way_after: float = _setting(
        10.0, seconds, "TIME", "The same, once another call needs its slot or memory. The SDK then resumes it."
    )
    grace: float = _setting(25.0, seconds, "TIME", "How long running calls may go on after SIGTERM.")
    max_connection_age: float = _setting(
        0.0, seconds, "TIME", "When to make a plain gRPC client resolve the name and reconnect; 0 is never."
    )
    tls_cert: str | None = _setting(None, os.fspath, "FILE", "The server's PEM certificate chain; turns TLS on.")
    tls_key: str | None = _setting(None, os.fspath, "FILE", "Its private key, with no passphrase.")
    tls_client_ca: str | None = _setting(None, os.fspath, "FILE", "Demand client certificates from these authorities.")
    token_file: str | None = _setting(
        None,
        os.fspath,
        "PATH",
        "Demand a bearer token from this file, or from this folder with a file for each caller.",
    )
    metrics_listen: str | None = _setting(None, address, "ADDRESS", "Where to serve Prometheus metrics.")
    otlp_endpoint: str | None = _setting(None, str, "URL", "Where to send traces, as OTLP over HTTP (extra: tracing).")

    @property
    def needs_authentication(self) -> bool:
        """Whether a caller must present a token or a certificate."""
        return bool(self.token_file or self.tls_client_ca)

    @classmethod
    def checked(cls, **given: Any) -> Settings:
        """Returns settings from values or their text. None means the default."""
        from tensorgen.values.errors import InvalidArgument, one_of

        fields = {field.name: field for field in dataclasses.fields(cls)}
        values = {}
        for name, value in given.items():
            if name not in fields:
                raise InvalidArgument.about("setting", name, one_of(fields))
            try:
                if value is not None:
                    values[name] = fields[name].metadata["parse"](value)
            except (TypeError, ValueError) as error:
                raise InvalidArgument.about(name, value, str(error)) from None
        return cls(**values)


def flag_of(name: str) -> str:
    """Returns a setting's command-line flag."""
    return "--" + name.replace("_", "-")


def variable_of(name: str) -> str:
    """Returns a setting's environment variable."""
    return f"TENSORGEN_{name.upper()}"
