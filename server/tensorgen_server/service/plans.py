"""Keeps the plans of small Fetch calls, so that one which differs only in its seed need not be read and planned again.

Nothing is checked or planned here. A plan is kept once a call has gone the whole way with it, within this server's
limits, and has proved to be one short step on the host. A later call takes that step at once, and so holds nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.profiles import Profile, as_seed
from tensorgen.values.requests import Request
from tensorgen.wire import frames
from tensorgen_server.cache import BoundedCache
from tensorgen_server.compiler.types import Bytes
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.items import Order
from tensorgen_server.operations.common.keys import NO_KEY, Key, key_of
from tensorgen_server.service.calls import Call
from tensorgen_server.service.compression import is_compressed
from tensorgen_server.service.requests import LONGEST_REMEMBERED, RANDOM, item_bytes
from tensorgen_server.service.responses import COPIED_BYTES, unseeded_header

Split: TypeAlias = tuple[bytes, int | None, int]
"""A request without its seed and stream, and those."""


class _Plan(NamedTuple):
    request: Request
    header: bytes
    write: Callable[[Key, int, Bytes], None]
    buffer: Bytes


class Plans:
    """For the event loop's thread alone."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._longest = min(LONGEST_REMEMBERED, engine.limits.settings.max_request_bytes)
        self._known: BoundedCache[_Plan] = BoundedCache(4 * 2**20)
        self._buffer, self._seeded = np.empty(COPIED_BYTES, np.uint8), pb.TensorHeader()

    def split(self, raw: bytes) -> Split | None:
        """None for a request that can have no plan here."""
        if len(raw) > self._longest or is_compressed(raw):
            return None
        try:
            holder = pb.FetchRequest.FromString(raw)
        except (DecodeError, UnicodeDecodeError):
            return None
        operation = holder.WhichOneof("request")
        if operation not in RANDOM:
            return raw, None, 0
        message = getattr(holder, operation)
        seed, stream = message.seed if message.HasField("seed") else as_seed(None, Profile.NATIVE), message.stream
        message.seed = message.stream = 0
        return holder.SerializeToString(), seed, stream

    def answer(self, call: Call, split: Split) -> bytes | None:
        """The response, if there is a plan for it."""
        unseeded, seed, stream = split
        if (plan := self._known.get(unseeded)) is None:
            return None
        request, header, write, buffer = plan
        if (device := self._engine.device_for(request)) is not self._engine.host:  # another is back in service
            return None
        call.operation, call.device = request.recipe.operation, device.name
        if seed is None:
            write(NO_KEY, 0, buffer)
        else:
            write(key_of(call.operation, seed, stream), 0, buffer)
            self._seeded.seed = seed
            header += self._seeded.SerializeToString()
        return frames.single(header, buffer.data)

    def keep(self, split: Split, order: Order) -> None:
        """Takes the order of a call that has been answered."""
        template, host = order.items[0].template, self._engine.host
        is_whole = not order.offset and template.request.state is None
        if is_whole and template.kernel is not None and template.nbytes <= COPIED_BYTES:
            header, buffer = unseeded_header(template, host), self._buffer[: template.nbytes]
            plan = _Plan(template.request, header, template.kernel.write, buffer)
            self._known.put(split[0], plan, item_bytes(template.request) + 2 * len(split[0]))
