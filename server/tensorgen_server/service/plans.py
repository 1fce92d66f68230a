"""Keeps the plans of small Fetch calls, so that one which differs only in its seed need not be read and planned again.

Nothing is checked or planned here. A plan is kept once a call has gone the whole way with it, within this server's
limits, and has proved to be one short step on the host. A later call takes that step at once.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.profiles import Profile, as_seed
from tensorgen.wire import frames
from tensorgen_server.backends.cpu import SMALL_BYTES, NativeKernel
from tensorgen_server.cache import BoundedCache
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.items import Item, Order, Template
from tensorgen_server.interface import Array
from tensorgen_server.service.calls import Call
from tensorgen_server.service.compression import is_compressed
from tensorgen_server.service.headers import unseeded_header, with_seed
from tensorgen_server.service.requests import LONGEST_REMEMBERED, RANDOM, item_bytes

Split: TypeAlias = tuple[bytes, tuple[int, ...], tuple[int, ...]]
"""A request without its seed and stream, and those as an `Item` takes them."""


class _Plan(NamedTuple):
    template: Template
    kernel: NativeKernel
    header: bytes
    buffer: Array


class Plans:
    """For the event loop's thread alone."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._longest = min(LONGEST_REMEMBERED, engine.limits.settings.max_request_bytes)
        self._known: BoundedCache[_Plan] = BoundedCache(4 * 2**20)
        self._buffer = np.empty(SMALL_BYTES, np.uint8)

    def split(self, raw: bytes) -> Split | None:
        """None for a request that can have no plan here."""
        if len(raw) > self._longest or is_compressed(raw):
            return None
        try:
            holder = pb.FetchRequest.FromString(raw)
        except (DecodeError, UnicodeDecodeError):
            return None
        if (operation := holder.WhichOneof("request")) not in RANDOM:
            return raw, (), ()
        message = getattr(holder, operation)
        seed, stream = message.seed if message.HasField("seed") else as_seed(None, Profile.NATIVE), message.stream
        message.seed = message.stream = 0
        return holder.SerializeToString(), (seed,), (stream,)

    def answer(self, call: Call, split: Split) -> bytes | None:
        """The response, if there is a plan for it."""
        unseeded, seeds, streams = split
        if (plan := self._known.get(unseeded)) is None:
            return None
        template, kernel, header, buffer = plan
        if (device := self._engine.device_for(template.request)) is not self._engine.host:
            return None
        call.operation, call.device = template.request.recipe.operation, device.name
        kernel.write(Item(template, seeds, streams).key(0), 0, buffer)
        return frames.whole((with_seed(header, seeds),), 0, buffer.data)

    def keep(self, split: Split, order: Order) -> None:
        """Takes the order of a call that has been answered."""
        template = order.items[0].template
        if template.kernel is not None and template.request.state is None and not order.offset:
            header = unseeded_header(template, self._engine.host)
            plan = _Plan(template, template.kernel, header, self._buffer[: template.nbytes])
            self._known.put(split[0], plan, item_bytes(template.request) + 2 * len(split[0]))
