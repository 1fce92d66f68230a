"""An error as gRPC's trailers: plain keys for any client, and Google's standard details."""

from __future__ import annotations

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

from tensorgen.values.errors import InvalidArgument, ResourceExhausted, TensorgenError
from tensorgen.wire.schema import REPLICA
from tensorgen.wire.status import metadata_of, status_of
from tensorgen_server.service.telemetry.record import REQUEST_ID, CallRecord


def trailers_of(call: CallRecord, replica: str) -> tuple[tuple[str, Any], ...]:
    """Returns the trailing metadata of a call that has failed."""
    assert call.error is not None
    details = "grpc-status-details-bin", _status(call.error, call.problem, call.request_id).SerializeToString()
    return *metadata_of(call.error), *_pushback(call.error), (REQUEST_ID, call.request_id), (REPLICA, replica), details


def _pushback(error: TensorgenError) -> list[tuple[str, str]]:
    """Returns the trailer that tells a client's retry policy how long to wait, or with -1 not to retry."""
    if not isinstance(error, ResourceExhausted):
        return []
    return [("grpc-retry-pushback-ms", str(-1 if error.retry_after is None else round(error.retry_after * 1000)))]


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
    status = status_pb2.Status(code=grpc.StatusCode[code].value[0], message=message)
    for detail in details:
        status.details.add().Pack(detail)
    return status
