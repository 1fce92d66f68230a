"""The one table between errors and gRPC statuses."""

from __future__ import annotations

import re
from collections.abc import Iterable

import grpc

from tensorgen.values import errors
from tensorgen.values.errors import TensorgenError

STATUSES: dict[type[TensorgenError], tuple[grpc.StatusCode, str]] = {
    errors.InvalidArgument: (grpc.StatusCode.INVALID_ARGUMENT, "INVALID_ARGUMENT"),
    errors.Unsupported: (grpc.StatusCode.UNIMPLEMENTED, "UNSUPPORTED"),
    errors.ResourceExhausted: (grpc.StatusCode.RESOURCE_EXHAUSTED, "LIMIT_EXCEEDED"),
    errors.Unavailable: (grpc.StatusCode.UNAVAILABLE, "UNAVAILABLE"),
    errors.DeadlineExceeded: (grpc.StatusCode.DEADLINE_EXCEEDED, "DEADLINE_EXCEEDED"),
    errors.Unauthenticated: (grpc.StatusCode.UNAUTHENTICATED, "UNAUTHENTICATED"),
    TensorgenError: (grpc.StatusCode.INTERNAL, "INTERNAL"),
}
"""The code and the stable reason of each kind of error."""

# The same facts as in the google.rpc details, for clients that lack those messages.
REASON_KEY, FIELD_KEY, RETRY_KEY = "tensorgen-reason", "tensorgen-field", "tensorgen-retry-after-ms"

_BY_CODE = {code: kind for kind, (code, _) in STATUSES.items()}
_MEMBER = re.compile(r"batch\[(\d+)\]\.?(.*)")  # the path of a field of one member
_TOO_LARGE = re.compile(r"larger than max", re.IGNORECASE)


def status_of(error: TensorgenError) -> tuple[grpc.StatusCode, str]:
    """The code and reason that an error travels as."""
    return next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES)


def metadata_of(error: TensorgenError) -> list[tuple[str, str | bytes]]:
    """The trailing metadata that `error_from` reads."""
    metadata: list[tuple[str, str | bytes]] = [(REASON_KEY, status_of(error)[1])]
    if error.field:
        metadata.append((FIELD_KEY, error.field))
    if error.retry_after is not None:
        metadata.append((RETRY_KEY, str(round(error.retry_after * 1000))))
    return metadata


def error_from(code: grpc.StatusCode, details: str, trailers: Iterable[tuple[str, str | bytes]]) -> TensorgenError:
    """The error that a failed call stands for."""
    facts = {key: value for key, value in trailers if isinstance(value, str)}
    kind = _BY_CODE.get(code, TensorgenError)
    if REASON_KEY not in facts:
        if kind is TensorgenError and code is not grpc.StatusCode.PERMISSION_DENIED:
            # Not the server's word: proxies cut streams with INTERNAL, CANCELLED or UNKNOWN.
            return errors.Unavailable(f"the stream broke ({code.name}): {details}")
        if kind is errors.ResourceExhausted and _TOO_LARGE.search(details):
            return kind(f"{details}: see the server's --max-request-bytes", field="max_request_bytes")
    wait = facts.get(RETRY_KEY, "")
    field, retry_after = facts.get(FIELD_KEY), int(wait) / 1000 if wait.isdecimal() else None
    if kind is errors.InvalidArgument and (field or "").rpartition(".")[2] == "request":
        # The SDK sends no malformed request, but the first release takes an operation that it lacks for one.
        kind, details = errors.Unsupported, f"{details}: is the server older than this SDK?"
    if (member := _MEMBER.fullmatch(field or "")) is None:
        return kind(details, field=field, retry_after=retry_after)
    position, own_field = int(member[1]), member[2]
    alone = kind(details.removeprefix(f"batch[{position}]: "), field=own_field, retry_after=retry_after)
    return alone.in_batch(position)
