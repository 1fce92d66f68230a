"""Takes a call's steps one by one, and counts the work of each and the memory that it takes. No clock is read."""

import asyncio
import contextlib
import sys
import tracemalloc
from types import SimpleNamespace
from unittest import mock

from tensorgen_server.compiler.jit import KERNELS
from tensorgen_server.engine import cache
from tensorgen_server.engine.limits import Reservation
from tensorgen_server.operations import planning
from tensorgen_server.service import calls
from tensorgen_server.service.grpc.call import GrpcCall

# A kernel works through its last argument, but for these, which are also handed arrays that they only reach into.
_WORKS_THROUGH = {"_count_digits": 0, "_scatter": 0, "stretch": 0}

_Kernel = type(KERNELS[0])
_call_kernel = _Kernel.__call__


class _Enough(BaseException):
    pass


class _NoCache(dict):
    def __setitem__(self, key, value):
        pass


class _Call(GrpcCall):
    async def receive(self):
        """A real call soon yields to the event loop, which then drops the future of an inflated request."""
        decoding = await super().receive()
        await asyncio.sleep(0.01)
        return decoding

    def encode(self, offset, data):
        """Leaves the message out of the measurement, since a slot has other room for what is on the wire."""
        self.reservation._note_memory()
        super().encode(offset, data)
        tracemalloc.reset_peak()
        return b"sent"


class Meter(Reservation):
    """Stands in for a call's reservation, and for the runner of its steps."""

    has_ended = False

    def __init__(self, limits, max_steps):
        super().__init__(limits)
        self.steps, self._max_steps = 0, max_steps
        self.most_calls = self.most_kernel_bytes = self.most_unadmitted = 0
        self._calls = self._kernel_bytes = 0

    def _change(self, change):
        self._note_memory()
        super()._change(change)

    def _note_memory(self):
        if tracemalloc.is_tracing():
            unadmitted = tracemalloc.get_traced_memory()[1] - self.memory - self.shared
            self.most_unadmitted = max(self.most_unadmitted, unadmitted)
            tracemalloc.reset_peak()

    def _end_step(self):
        self.most_calls = max(self.most_calls, self._calls)
        self.most_kernel_bytes = max(self.most_kernel_bytes, self._kernel_bytes)
        self._calls = self._kernel_bytes = 0
        self._note_memory()

    def start(self, work, is_small=False):
        for _ in work:
            self._end_step()
            self.steps += 1
            if self.steps >= self._max_steps:
                raise _Enough

    async def finish(self):
        pass

    def stop(self, then):
        self._end_step()
        tracemalloc.stop()
        then()

    def _count_call(self, frame, event, argument):
        self._calls += event in ("call", "c_call")

    def _count_kernel(self, kernel, *arguments):
        if kernel.__name__ == "_slide":  # which writes nothing, and passes a word in the time that others write a byte
            self._kernel_bytes += arguments[0]
        else:
            self._kernel_bytes += arguments[_WORKS_THROUGH.get(kernel.__name__, -1)].nbytes
        return _call_kernel(kernel, *arguments)

    @contextlib.contextmanager
    def _watching(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.object(_Kernel, "__call__", lambda *given: self._count_kernel(*given)))
            for name, module in list(sys.modules.items()):
                if name.startswith("tensorgen_server.") and hasattr(module, "unchecked"):
                    stack.enter_context(mock.patch.object(module, "unchecked", lambda kernel: kernel))
            # Each cache has a bound of its own, and would hide the work of planning.
            stack.enter_context(mock.patch.object(cache, "_MAX_ENTRIES", 0))
            stack.enter_context(mock.patch.object(planning, "_cache", _NoCache()))
            stack.enter_context(mock.patch.object(calls, "Runner", return_value=self))
            stack.enter_context(mock.patch.object(calls, "Reservation", return_value=self))
            stack.callback(tracemalloc.stop)
            stack.callback(sys.setprofile, None)
            tracemalloc.start()
            sys.setprofile(self._count_call)
            yield

    def run(self, engine, method, raw, messages=3):
        """Serves the first messages of a call, as far as the allowed steps reach."""
        engine.cache.clear()
        server, written = calls.Calls(engine, None, None, None, ""), []

        async def read(*_):
            self.hold_request(2 * len(raw))  # gRPC's copies, which the receiver bounds
            return bytes(bytearray(raw))  # a copy, so that it is traced

        async def write(_):
            written.append(None)
            if len(written) > messages:
                raise _Enough

        async def serve():
            with self._watching():
                context = SimpleNamespace(invocation_metadata=tuple, write=write, peer=str)
                call = _Call(method, context, server, SimpleNamespace(read=read))
                try:
                    await server.answer(call)
                    self.has_ended = True
                except _Enough:
                    pass
                finally:
                    server.release(call)

        asyncio.run(serve())
