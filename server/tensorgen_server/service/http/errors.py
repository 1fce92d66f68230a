"""An error as an HTTP status and a JSON body."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping

from aiohttp import web

from tensorgen.values.errors import InvalidArgument
from tensorgen.wire.status import status_of
from tensorgen_server.service.telemetry.record import REQUEST_ID, CallRecord

_STATUSES = {"INVALID_ARGUMENT": 400, "UNAUTHENTICATED": 401, "UNIMPLEMENTED": 501, "UNAVAILABLE": 503}


class Refusal(InvalidArgument):
    """An invalid request for which HTTP has a more specific status than 400."""

    def __init__(self, status: int, field: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(f"{field}: {message}", field=field)
        self.status = status
        self.headers = dict(headers or {})


def response_for(call: CallRecord) -> web.Response:
    """Returns the response to a call that failed before its first byte."""
    error = call.error
    assert error is not None
    code, reason = status_of(error)
    status = _STATUSES.get(code, 500)
    headers = {"Cache-Control": "no-store", REQUEST_ID: call.request_id}
    if isinstance(error, Refusal):
        status = error.status
        headers = headers | error.headers
    elif error.retry_after is not None:
        status = 429
        headers["Retry-After"] = str(math.ceil(error.retry_after))
    elif code == "RESOURCE_EXHAUSTED":
        status = 413
    elif code == "UNAUTHENTICATED":
        headers["WWW-Authenticate"] = "Bearer"
    body = {"reason": reason, "field": error.field, "message": call.problem, "request_id": call.request_id}
    return web.json_response(text=json.dumps(body) + "\n", status=status, headers=headers)
