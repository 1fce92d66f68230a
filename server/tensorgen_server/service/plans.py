"""Keeps the plans of small calls, so that one which differs only in its seeds need not be read and planned again.

Nothing is checked or planned here. A plan is kept once a call has gone the whole way with it, within this server's
limits, and has proved to be one short step on the host. A later call takes that step at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.profiles import Profile, as_seed
from tensorgen.values.requests import padded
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

_Seeds: TypeAlias = tuple[Sequence[int], Sequence[int]]
"""The seeds and streams of an item, as `Item` takes them."""

Split: TypeAlias = tuple[tuple[str, bytes], list[_Seeds]]
"""A method and its request with every seed and stream made 0, and those that each item had."""

_VIEW_BYTES = 128


class _Member(NamedTuple):
    template: Template
    kernel: NativeKernel
    header: bytes
    outs: list[Array]
    """Where each of the item's tensors goes."""


class _Plan(NamedTuple):
    operation: str
    members: list[_Member]
    data: Array
    has_padding: bool


class Plans:
    """For the event loop's thread alone."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._longest = min(LONGEST_REMEMBERED, engine.limits.settings.max_request_bytes)
        self._known: BoundedCache[_Plan] = BoundedCache(4 * 2**20)
        self._buffer = np.empty(SMALL_BYTES, np.uint8)

    def split(self, method: str, raw: bytes) -> Split | None:
        """None for a request that can have no plan here."""
        if len(raw) > self._longest or is_compressed(raw):
            return None
        try:
            if method == "Fetch":
                fetch = pb.FetchRequest.FromString(raw)
                seeds = [_take_seed(fetch)]
                return (method, fetch.SerializeToString()), seeds
            if method == "Batch":
                batch = pb.BatchRequest.FromString(raw)
                seeds = [*map(_take_seeds, batch.items)]
                return (method, batch.SerializeToString()), seeds
        except (DecodeError, UnicodeDecodeError):
            pass
        return None

    def answer(self, call: Call, split: Split) -> bytes | None:
        """The response, if there is a plan for it."""
        if (plan := self._known.get(split[0])) is None:
            return None
        if plan.has_padding:
            plan.data.fill(0)
        headers, host = [], self._engine.host
        for (template, kernel, header, outs), (seeds, streams) in zip(plan.members, split[1], strict=True):
            if self._engine.device_for(template.request) is not host:
                return None
            item = Item(template, seeds, streams)
            for number, out in enumerate(outs):
                kernel.write(item.key(number), 0, out)
            headers.append(with_seed(header, seeds))
        call.operation, call.device = plan.operation, host.name
        return frames.whole(headers, 0, plan.data.data)

    def keep(self, call: Call, split: Split, order: Order) -> None:
        """Takes the order of a call that has been answered."""
        if order.offset or call.device != self._engine.host.name:
            return
        members, end, steps, has_padding, memory = [], 0, 0.0, False, 2 * len(split[0][1])
        for template, seeds, _ in order.items:
            tensors, nbytes = len(seeds) or 1, template.nbytes
            steps += tensors / template.per_step
            if template.kernel is None or template.request.state is not None or steps > 1:
                return
            room = padded(nbytes) if order.is_batch else nbytes
            outs = [self._buffer[start : start + nbytes] for start in range(end, end + tensors * room, room)]
            members.append(_Member(template, template.kernel, unseeded_header(template, self._engine.host), outs))
            end, has_padding = end + tensors * room, has_padding or room > nbytes
            memory += item_bytes(template.request) + tensors * _VIEW_BYTES
        assert end <= self._buffer.size
        self._known.put(split[0], _Plan(call.operation, members, self._buffer[:end], has_padding), memory)


def _take_seed(holder: pb.FetchRequest | pb.BatchItem) -> _Seeds:
    if (operation := holder.WhichOneof("request")) not in RANDOM:
        return (), ()
    message = getattr(holder, operation)
    seed, stream = message.seed if message.HasField("seed") else as_seed(None, Profile.NATIVE), message.stream
    message.seed = message.stream = 0
    return (seed,), (stream,)


def _take_seeds(item: pb.BatchItem) -> _Seeds:
    own = _take_seed(item)
    seeds, streams = item.seeds[:], item.streams[:]
    if not seeds:
        return own
    item.seeds[:], item.streams[:] = [0] * len(seeds), [0] * len(streams)
    return seeds, streams or [*own[1]] * len(seeds)
