"""Takes a call's steps one by one, and counts the work of each and the memory that it takes. No clock is read."""

import contextlib
import sys
import tracemalloc
from unittest import mock

from tensorgen_server.cache import BoundedCache
from tensorgen_server.compiler.jit import KERNELS
from tensorgen_server.engine.admission import Reservation
from tensorgen_server.engine.at_once import AtOnce
from tensorgen_server.operations import planning
from tensorgen_server.service import plans, requests, responses
from tensorgen_server.service.calls import Call

# A kernel works through its last argument, but for these, which are also handed arrays that they only reach into.
_WORKS_THROUGH = {"_count_digits": 0, "_scatter": 0, "stretch": 0}

_Kernel = type(KERNELS[0])
_call_kernel = _Kernel.__call__


class _Enough(BaseException):
    pass


class Meter(Reservation):
    """Stands in for a call's reservation, and for the runner of its steps."""

    has_queued = has_ended = False

    def __init__(self, limits, most_steps):
        super().__init__(limits)
        self.steps, self._most_steps = 0, most_steps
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
            if self.steps >= self._most_steps:
                raise _Enough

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
            # The caches have bounds of their own, and would hide the work of planning.
            stack.enter_context(mock.patch.object(plans, "_known", BoundedCache(0)))
            stack.enter_context(mock.patch.multiple(planning, _cheap=BoundedCache(0), _dear=BoundedCache(0)))
            stack.enter_context(mock.patch.object(responses, "Runner", return_value=self))
            stack.callback(tracemalloc.stop)
            stack.callback(sys.setprofile, None)
            tracemalloc.start()
            sys.setprofile(self._count_call)
            yield

    def run(self, engine, method, raw, messages=3):
        """Serves the first messages of a call, as far as the allowed steps reach."""
        engine.spare.clear()
        at_once, call = AtOnce(engine), Call(method, "", None)
        with (
            self._watching(),
            contextlib.closing(responses.Responses(engine, None, self)) as answer,
            contextlib.suppress(_Enough),
        ):
            self.hold_request(2 * len(raw))
            order = requests.read_short(method, raw)
            self.has_ended = bool(order and responses.whole_response(at_once, call, order))
            self._end_step()
            if self.has_ended:
                return
            answer.take_request(order or bytes(bytearray(raw)))  # a copy, so that it is traced
            _result_of(answer.plan(call))
            for _ in range(messages):
                answer.begin()
                _, self.has_ended = _result_of(answer.take())
                if self.has_ended:
                    break


def _result_of(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("it waited")
