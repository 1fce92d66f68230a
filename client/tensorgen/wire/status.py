"""Maps errors to and from the names of gRPC's status codes."""

from __future__ import annotations

import re
from collections.abc import Mapping

from tensorgen.values import errors
from tensorgen.values.errors import TensorgenError

STATUSES: dict[type[TensorgenError], tuple[str, str]] = {
    errors.InvalidArgument: ("INVALID_ARGUMENT", "INVALID_ARGUMENT"),
    errors.Unsupported: ("UNIMPLEMENTED", "UNSUPPORTED"),
    errors.ResourceExhausted: ("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED"),
    errors.Unavailable: ("UNAVAILABLE", "UNAVAILABLE"),
    errors.DeadlineExceeded: ("DEADLINE_EXCEEDED", "DEADLINE_EXCEEDED"),
    errors.Unauthenticated: ("UNAUTHENTICATED", "UNAUTHENTICATED"),
    TensorgenError: ("INTERNAL", "INTERNAL"),
}
"""The code and the stable reason of each kind of error."""

# The same facts as in the google.rpc details, for clients that lack those messages.
REASON_KEY = "tensorgen-reason"
FIELD_KEY = "tensorgen-field"
RETRY_KEY = "tensorgen-retry-after-ms"

_BY_CODE = {code: kind for kind, (code, _) in STATUSES.items()}
_MEMBER = re.compile(r"batch\[(\d+)\]\.?(.*)")  # the path of a field of one member
_TOO_LARGE = re.compile(r"larger than max", re.IGNORECASE)


def status_of(error: TensorgenError) -> tuple[str, str]:
    """Returns the status code and the reason of an error."""
    return next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES)


def metadata_of(error: TensorgenError) -> list[tuple[str, str | bytes]]:
    """Returns the trailing metadata that `error_from` reads."""
    metadata: list[tuple[str, str | bytes]] = [(REASON_KEY, status_of(error)[1])]
    if error.field:
        metadata.append((FIELD_KEY, error.field))
    if error.retry_after is not None:
        metadata.append((RETRY_KEY, str(round(error.retry_after * 1000))))
    return metadata


def error_from(code: str, details: str, trailers: Mapping[str, str]) -> TensorgenError:
    """Returns the error that a failed call stands for."""
    kind = _BY_CODE.get(code, TensorgenError)
    if REASON_KEY not in trailers:
        if kind is TensorgenError and code != "PERMISSION_DENIED":
            # The status has no reason, so a proxy sent it. Proxies cut streams with INTERNAL, CANCELLED or UNKNOWN.
            return errors.Unavailable(f"the stream broke ({code}): {details}")
        if kind is errors.ResourceExhausted and _TOO_LARGE.search(details):
            return kind(f"{details}: see the server's --max-request-bytes", field="max_request_bytes")
        if kind is errors.Unsupported:
            return kind(f"the server lacks this method ({details}): is it older than the client?", field="request")
    wait = trailers.get(RETRY_KEY, "")
    retry_after = int(wait) / 1000 if wait.isdecimal() else None
    field = trailers.get(FIELD_KEY)
    if (member := _MEMBER.fullmatch(field or "")) is None:
        return kind(details, field=field, retry_after=retry_after)
    position, own_field = int(member[1]), member[2]
    alone = kind(details.removeprefix(f"batch[{position}]: "), field=own_field, retry_after=retry_after)
    return alone.in_batch(position)
