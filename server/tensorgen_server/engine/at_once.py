"""Fills what is one short step on the host, and so needs no turns, no cursor and no memory of its own."""

from __future__ import annotations

import numpy as np

from tensorgen.values.errors import TensorgenError
from tensorgen_server.backends.cpu import SMALL_BYTES, NativeKernel
from tensorgen_server.compiler.types import Bytes
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.items import Item, Order, Template
from tensorgen_server.operations.common.keys import key_of

_MOST_STEPS = 4
"""A batch of up to so many of a `Task`'s smallest steps is filled here. They make about one turn."""

_CHECK_SHARE = 1 / 2
"""The part of such a step that it takes to check a new item."""


def write_at_once(engine: Engine, item: Item, out: Bytes) -> bool:
    """Whether it has written the item's one tensor, which otherwise takes a `Task`. It raises what its checks find."""
    template = item.template
    if template.request.state is not None or not _is_for_host(engine, template):
        return False
    if (kernel := template.kernel or template.passing_kernel()) is None:
        return False
    kernel.write(item.key(0), 0, out)
    return True


def _is_for_host(engine: Engine, template: Template) -> bool:
    """Checks the template first."""
    if not template.is_checked:
        template.check()
    return template.is_native and engine.device_for(template.request) is engine.host


class AtOnce:
    """For one thread, which sends each result from the same buffer."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.host = engine, engine.host
        self._most = min(SMALL_BYTES, engine.limits.settings.max_response_bytes)
        self._buffer = np.empty(SMALL_BYTES, np.uint8)
        self._view = self._buffer.data

    def fill(self, order: Order) -> memoryview | None:
        """The order's bytes, until the next fill. None if it takes a `Task`, as does whatever is to be refused."""
        if order.offset:
            return None
        try:
            if order.is_batch:
                nbytes = self._fill_batch(order)
            else:
                nbytes = order.items[0].template.nbytes
                if nbytes > self._most or not write_at_once(self.engine, order.items[0], self._buffer[:nbytes]):
                    return None
        except TensorgenError:
            return None
        return self._view[:nbytes] if nbytes else None

    def fill_again(self, kernel: NativeKernel, operation: str, nbytes: int, seed: int, stream: int) -> memoryview:
        """A tensor that `fill` has given before, with another seed and stream."""
        kernel.write(key_of(operation, seed, stream), 0, self._buffer[:nbytes])
        return self._view[:nbytes]

    def _fill_batch(self, order: Order) -> int:
        total, steps = 0, 0.0
        for template, seeds, _ in order.items:
            tensors = len(seeds) or 1
            total, steps = total + tensors * template.room, steps + (0 if template.is_checked else _CHECK_SHARE)
            if total > self._most or not _is_for_host(self.engine, template) or template.kernel is None:
                return 0
            if (steps := steps + tensors / template.per_step) > _MOST_STEPS:
                return 0
        used = 0
        for item in order.items:
            used = item.write(0, len(item.seeds) or 1, self._buffer, used, item.template.room)
        return used
