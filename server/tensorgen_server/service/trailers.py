"""An error as the trailers of a failed call: plain keys for any client, and Google's standard details."""

from __future__ import annotations

from typing import Any

from google.protobuf import any_pb2
from google.rpc import error_details_pb2, status_pb2

from tensorgen.values.errors import InvalidArgument, TensorgenError
from tensorgen.wire.schema import REPLICA
from tensorgen.wire.status import metadata_of, status_of

REQUEST_ID = "x-request-id"


def trailers_of(error: TensorgenError, message: str, request_id: str, replica: str) -> tuple[tuple[str, Any], ...]:
    """`message` is the error's text, short enough to send."""
    details = "grpc-status-details-bin", _status(error, message, request_id).SerializeToString()
    named = [(REPLICA, replica)] if replica else []
    return (*metadata_of(error), (REQUEST_ID, request_id), details, *named)


def _status(error: TensorgenError, message: str, request_id: str) -> Any:
    code, reason = status_of(error)
    facts = {"field": error.field or ""} | ({} if error.position is None else {"position": str(error.position)})
    details: list[Any] = [
        error_details_pb2.ErrorInfo(reason=reason, domain="tensorgen", metadata=facts),
        error_details_pb2.RequestInfo(request_id=request_id),
    ]
    if isinstance(error, InvalidArgument):
        details.append(error_details_pb2.BadRequest(field_violations=[{"field": error.field, "description": message}]))
    if error.retry_after is not None:
        details.append(error_details_pb2.RetryInfo())
        details[-1].retry_delay.FromMilliseconds(round(error.retry_after * 1000))
    status = status_pb2.Status(code=code.value[0], message=message)
    for detail in details:
        status.details.append(any_pb2.Any())
        status.details[-1].Pack(detail)
    return status
