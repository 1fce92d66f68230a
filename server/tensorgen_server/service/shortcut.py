"""A short way for small native tensors on the cpu device.

Such a call is over in less time than the general way takes to set up. So all that does not depend on the seed is
worked out once and remembered. This way never refuses: whatever is unusual or wrong goes the general way, which gives
the same bytes or the error.
"""

from __future__ import annotations

import functools
import time
from typing import Any, NamedTuple

import numpy as np

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.errors import TensorgenError
from tensorgen.values.profiles import Profile
from tensorgen.values.requests import padded
from tensorgen.wire import decode, encode, frames
from tensorgen.wire.schema import REQUESTS
from tensorgen_server.backends.cpu import Reseedable
from tensorgen_server.backends.registry import Registry
from tensorgen_server.settings import Settings
from tensorgen_server.workers.production import QUICK_BYTES, QUICK_TENSORS

_LONGEST_REQUEST = 512
_PLANNING_SECONDS = 0.005


class _Template(NamedTuple):
    nbytes: int
    header: pb.TensorHeader
    tensor: Reseedable

    def header_for(self, seed: int) -> bytes:
        if self.header.HasField("seed"):
            self.header.seed = seed
        return self.header.SerializeToString()


class Shortcut:
    """Gives a call's operation and its one response, or None. For the event loop's thread alone."""

    def __init__(self, settings: Settings, registry: Registry) -> None:
        self._registry, self._default = registry, settings.device
        self._most = min(QUICK_BYTES, settings.max_response_bytes)
        self._templates = functools.lru_cache(maxsize=4096)(self._make_template)

    def fetch(self, message: pb.FetchRequest) -> tuple[str, bytes] | None:
        if (found := self._look_up(message)) is None:
            return None
        operation, template, seed, stream = found
        data = np.empty(template.nbytes, np.uint8)
        template.tensor.write(seed, stream, data)
        return operation, frames.whole((template.header_for(seed),), data.data)

    def batch(self, message: pb.BatchRequest) -> tuple[str, bytes] | None:
        members: list[tuple[_Template, int, int, int]] = []
        headers, total, deadline = [], 0, time.monotonic() + _PLANNING_SECONDS
        for item in message.items:
            if (found := self._look_up(item)) is None or time.monotonic() > deadline:
                return None
            operation, template, seed, stream = found
            seeds, streams, room = item.seeds, item.streams, padded(template.nbytes)
            is_usual = len(seeds) == len(streams) and not (seeds and operation == "linspace")
            if not is_usual or len(members) + (len(seeds) or 1) > QUICK_TENSORS:
                return None
            headers.append(template.header_for(seeds[0] if seeds else seed))
            for pair in zip(seeds, streams, strict=True) if seeds else ((seed, stream),):
                members.append((template, total, *pair))
                total += room
        if message.offset or total > self._most:
            return None
        data = np.zeros(total, np.uint8)
        for (nbytes, _, tensor), start, seed, stream in members:
            tensor.write(seed, stream, data[start : start + nbytes])
        return "batch", frames.whole(headers, data.data)

    def _look_up(self, holder: pb.FetchRequest | pb.BatchItem) -> tuple[str, _Template, int, int] | None:
        """The operation, template, seed and stream."""
        operation = holder.WhichOneof("request")
        if operation is None:
            return None
        request: Any = getattr(holder, operation)
        if operation == "linspace":
            seed, stream, unseeded = 0, 0, request.SerializeToString()
        elif request.HasField("seed"):
            seed, stream = request.seed, request.stream
            request.seed = request.stream = 0
            unseeded = request.SerializeToString()
            request.seed, request.stream = seed, stream
        else:
            return None
        template = self._templates(operation, unseeded) if len(unseeded) <= _LONGEST_REQUEST else None
        return None if template is None else (operation, template, seed, stream)

    def _make_template(self, operation: str, unseeded: bytes) -> _Template | None:
        message, host = REQUESTS[operation.capitalize()].FromString(unseeded), self._registry.host
        try:
            request = decode.request(operation, message)
            is_plain = request.recipe.profile is Profile.NATIVE and request.state is None and not message.offset
            if (
                is_plain
                and request.nbytes <= self._most
                and self._registry.find(request.device or self._default) is host
            ):
                tensor = Reseedable(request.recipe, request.selection)
                return _Template(request.nbytes, encode.header(request, host.name), tensor)
        except TensorgenError:
            pass
        return None
