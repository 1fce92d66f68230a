"""What surrounds every call: draining, turning errors into statuses, and reporting how it ended."""

from __future__ import annotations

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import grpc
from google.protobuf.message import DecodeError

from tensorgen.values.errors import InvalidArgument, TensorgenError, Unavailable
from tensorgen.wire.schema import INSIST, MOVING_AGENT
from tensorgen.wire.status import status_of
from tensorgen_server.service.trailers import REQUEST_ID, trailers_of

if TYPE_CHECKING:
    from tensorgen_server.service.stalls import Watch

_log = logging.getLogger(__name__)


def is_sdk(metadata: Iterable[tuple[str, Any]]) -> bool:
    """Whether a call is from an SDK that repeats it elsewhere if it fails. Any other caller is a stock client."""
    for name, value in metadata:
        if name == "user-agent":
            return MOVING_AGENT in value
    return False


class Call:
    """The record of one call. `operation` and `device` are only ever the server's own words."""

    seconds = 0.0
    device = ""
    sent = 0
    code = grpc.StatusCode.OK
    problem = ""
    failure: TensorgenError | None = None
    is_reported = True
    watch: Watch | None = None
    """Only while it holds something, or waits on its caller."""
    _request_id = ""
    _aborting: asyncio.Future[None] | None = None

    def __init__(self, method: str, operation: str, context: Any, replica: str = "") -> None:
        self.method, self.operation, self.context, self.replica = method, operation, context, replica
        self.started = time.perf_counter()

    def fail(self, error: TensorgenError) -> asyncio.Future[None]:
        """Sends the first error that it is given as the call's status, which also ends a read that is under way.

        To cancel that read would leak its message inside grpcio, if it had arrived meanwhile.
        """
        if self._aborting is None:
            # Without the frames that hold its messages: the status may wait long behind an unread one.
            self.failure, error.__context__ = error.with_traceback(None), None
            self.code, self.problem = status_of(error)[0], str(error)[:1000]  # clients drop trailers over 8 KiB
            self._aborting = asyncio.ensure_future(_abort(self, error))
        return self._aborting

    @property
    def metadata(self) -> Sequence[tuple[str, Any]]:
        """What the caller sent beside its request."""
        return self.context.invocation_metadata() or ()

    def given(self, key: str) -> str:
        """One value of the metadata, or an empty one."""
        return next((str(value) for name, value in self.metadata if name == key), "")

    @property
    def request_id(self) -> str:
        """The caller's, if it sent one."""
        if not self._request_id:
            given = self.given(REQUEST_ID)[:128]
            self._request_id = given if given and given.isascii() and given.isprintable() else secrets.token_hex(8)
        return self._request_id


def unrecorded(method: str, serve: Callable[[Call], Awaitable[Any]]) -> Callable[..., Any]:
    """A gRPC handler around `serve(call)` for a standard service, which is not reported and holds up no drain."""

    async def handle(_: object, context: Any) -> Any:
        call = Call(method, method.lower(), context)
        try:
            return await serve(call)
        except DecodeError:
            aborting = call.fail(InvalidArgument.about("request", None, f"a serialised request of {method}"))
        except TensorgenError as error:
            aborting = call.fail(error.with_traceback(None))
        return await aborting

    return handle


class Calls:
    """The calls in progress."""

    def __init__(self, report: Callable[[Call], object], replica: str) -> None:
        self.is_draining = False
        self.active = 0
        self.late = 0
        """Those of the active calls that came during the drain."""
        self._report, self._replica = report, replica

    def serving(self, method: str, serve: Callable[[Call], Awaitable[Any]]) -> Callable[..., Any]:
        """A gRPC handler around `serve(call)`, which reads its own request."""
        operation = method.lower()

        async def handle(_: object, context: Any) -> Any:
            call, is_late = Call(method, operation, context, self._replica), self.is_draining
            self.active += 1
            try:
                if is_late:
                    self.late += 1
                    # A stock client or a proxy would not try another replica.
                    if is_sdk(call.metadata) and not call.given(INSIST):
                        raise Unavailable("the server is stopping")
                return await serve(call)
            except TensorgenError as error:
                aborting = call.fail(error.with_traceback(None))
            except asyncio.CancelledError:
                _note_abandoned(call, context)
                raise
            except grpc.aio.BaseError:  # a write that the caller's going away cut short
                _note_abandoned(call, context)
                return None
            except Exception:
                _log.exception("a call failed", extra={"facts": {"request_id": call.request_id}})
                problem = f"an internal error; the server's log has it under {call.request_id}"
                aborting = call.fail(TensorgenError(problem))
            finally:
                self.active, self.late = self.active - 1, self.late - is_late
                call.seconds = time.perf_counter() - call.started
                if call.is_reported:
                    self._report(call)
            return await aborting

        return handle


def _note_abandoned(call: Call, context: Any) -> None:
    remaining = context.time_remaining()
    is_late = remaining is not None and remaining < 0.05  # the caller's own timer may fire just before ours
    call.code = grpc.StatusCode.DEADLINE_EXCEEDED if is_late else grpc.StatusCode.CANCELLED


async def _abort(call: Call, error: TensorgenError) -> None:
    code, trailers = status_of(error)[0], trailers_of(error, call.problem, call.request_id, call.replica)
    try:
        await call.context.abort(code, call.problem, trailers)
    except grpc.aio.AbortError as aborted:
        # gRPC keeps this, and raises it again itself. With our frames it would make a cycle that holds the whole call.
        aborted.__traceback__ = None
        return
    except grpc.aio.BaseError:  # the caller has gone
        pass
    raise asyncio.CancelledError
