"""Fills what is one short step on the host, and so needs no turns, no cursor and no memory of its own."""

from __future__ import annotations

import numpy as np

from tensorgen.values.errors import TensorgenError
from tensorgen.values.requests import padded
from tensorgen_server.backends.cpu import SMALL_BYTES, NativeKernel
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.items import Item, Order
from tensorgen_server.operations.common.keys import key_of


class AtOnce:
    """For one thread."""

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
            nbytes = self._fill_batch(order) if order.is_batch else self._fill_tensor(order.items[0])
        except TensorgenError:
            return None
        return self._view[:nbytes] if nbytes else None

    def fill_again(self, kernel: NativeKernel, operation: str, nbytes: int, seed: int, stream: int) -> memoryview:
        """A tensor that `fill` has given before, with another seed and stream."""
        kernel.write(key_of(operation, seed, stream), 0, self._buffer[:nbytes])
        return self._view[:nbytes]

    def _fill_tensor(self, item: Item) -> int:
        template = item.template
        request, nbytes = template.request, template.nbytes
        if nbytes > self._most or request.state is not None:
            return 0
        if not template.is_checked:
            template.check()
        if template.kernel is None or self.engine.device_for(request) is not self.host:
            return 0
        template.kernel.write(item.key(0), 0, self._buffer[:nbytes])
        return nbytes

    def _fill_batch(self, order: Order) -> int:
        """Only of items that an earlier call has checked, since each check is a step."""
        total, steps = 0, 0.0
        for template, seeds, _ in order.items:
            tensors = len(seeds) or 1
            total, steps = total + tensors * padded(template.nbytes), steps + tensors / template.per_step
            if template.kernel is None or steps > 1 or total > self._most:
                return 0
            if self.engine.device_for(template.request) is not self.host:
                return 0
        used = 0
        for item in order.items:
            used = item.write(0, len(item.seeds) or 1, self._buffer, used, padded(item.template.nbytes))
        return used
