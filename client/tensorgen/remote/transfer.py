"""Builds one call's requests and checks its responses, across all its attempts. This module does no I/O."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.arguments import Array, Number
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import ProtocolError
from tensorgen.values.recipes import Recipe
from tensorgen.values.requests import ALIGNMENT, CHUNK_BYTES, STATE_VERSION, Header, Request
from tensorgen.values.schedules import Schedule
from tensorgen.wire import encode, frames
from tensorgen.wire.schema import PROFILES

_UNARY_BYTES = 256 * 2**10
"""Results up to this size use the unary call. Above it, a stream's extra round trips are negligible."""

_SPLIT_BYTES = 16 * 2**20
"""The smallest result that is fetched in parts."""
_RESULT_PER_REQUEST = 64
"""Each part repeats the request, so a result is split only if it is at least this many times the request's size."""

_NARROW_INTEGERS = DType.INT8, DType.UINT8, DType.INT16, DType.UINT16, DType.INT32, DType.UINT32


def list_bytes(request: Request) -> int:
    """Returns the approximate size of a request's indices, weights, sizes and seed words. The rest is small."""
    recipe, indices = request.recipe, request.selection.indices
    weights = getattr(recipe, "weights", ())
    lists = (
        weights.weights if isinstance(weights, Schedule) else weights,
        getattr(recipe, "sizes", ()),
        getattr(recipe, "seed", 0),
    )
    count = sum([len(each) for each in lists if not isinstance(each, int)])
    return 8 * (count if indices is None else count + indices.size)


def _holds(dtype: DType, values: Sequence[Number]) -> bool:
    return all(dtype.min <= value <= dtype.max and not value % 1 for value in values)


def _narrowest(recipe: Recipe) -> Recipe:
    """Returns the recipe in the smallest dtype that gives the same integers. `Transfer.store` widens them again."""
    if not recipe.profile.is_native or recipe.dtype.is_float:
        return recipe
    values = recipe.extremes()
    if not values or not _holds(recipe.dtype, values):  # send it unchanged, so that the server reports the error
        return recipe
    for dtype in _NARROW_INTEGERS:
        if dtype.itemsize < recipe.dtype.itemsize and _holds(dtype, values):
            twin = copy.copy(recipe)
            vars(twin).update(dtype=dtype)
            return twin
    return recipe


class Transfer:
    """Accepts only the bytes that were requested, each once and in order."""

    received = 0
    next_state: bytes | None = None
    _device: str | None = None  # set when this attempt's header arrives

    def __init__(
        self, method: str, message: bytes, described: Sequence[Request], total: int, wanted: Request | None = None
    ) -> None:
        self.method, self._message = method, message
        self.is_unary = method == "Fetch"
        self._described = described  # the request that each header must describe
        self.total = self.until = total
        """The bytes of the result, and the offset at which the server may end this transfer."""
        self._wanted = wanted or described[0]
        self._unit = described[0].recipe.dtype.itemsize if wanted else ALIGNMENT

    @classmethod
    def of(cls, request: Request) -> Transfer:
        """Returns the transfer of one tensor."""
        if (nbytes := request.nbytes) <= _UNARY_BYTES:
            return cls("Fetch", encode.fetch_request(request), (request,), nbytes, request)
        sent = request._replace(recipe=_narrowest(request.recipe))
        return cls(sent.recipe.rpc, encode.stream_request(sent), (sent,), sent.nbytes, request)

    @classmethod
    def of_batch(cls, requests: Sequence[Request], total: int) -> Transfer:
        """Returns the transfer of several tensors, which take `total` bytes with their padding."""
        return cls("Batch", *encode.batch_request(requests), total)

    @property
    def can_split(self) -> bool:
        """Whether the result is large, and a replica can compute a part of it without the rest."""
        if self.is_unary or self.total < _SPLIT_BYTES or self.method == "Batch":
            return False
        return self._wanted.can_jump and len(self._message) * _RESULT_PER_REQUEST <= self.total

    def part(self, start: int, until: int) -> Transfer:
        """Returns a transfer of a range of these bytes, into the same buffer."""
        twin = copy.copy(self)
        twin.received, twin.until = start, until
        return twin

    def begin_attempt(self) -> bytes:
        """Returns the serialised request for the bytes that are still missing."""
        self._device = self.next_state = None
        if not self.received:
            return self._message
        return encode.resumed(self.method, self._wanted.recipe.operation, self._message, self.received)

    def accept_whole(self, raw: bytes) -> memoryview:
        """Checks the response of a unary call, and returns its data."""
        data = self.accept(raw)
        self.check_whole()
        return data

    def accept(self, raw: bytes) -> memoryview:
        """Checks a message and returns its data, which ends at `received`."""
        likely = min(self.total - self.received, CHUNK_BYTES)
        if self.method == "Batch":
            batch, data = frames.parse(pb.BatchResponse, raw, likely)
            self._accept(batch.headers, batch.offset, len(data))
            return data
        message, data = frames.parse(pb.FetchResponse, raw, likely)
        self._accept((message.header,) if message.HasField("header") else (), message.offset, len(data))
        if message.HasField("next_state"):
            if message.next_state.version != STATE_VERSION:
                raise ProtocolError(f"the server sent a generator state of version {message.next_state.version}")
            self.next_state = message.next_state.position
        return data

    def _accept(self, headers: Sequence[pb.TensorHeader], offset: int, nbytes: int) -> None:
        if self._device is None:
            self._check_headers(headers)
            self._device = headers[0].device
        elif headers:
            raise ProtocolError("the server sent a second header")
        end = offset + nbytes
        if offset != self.received:
            raise ProtocolError(f"the server sent offset {offset} where {self.received} was due")
        if end > self.total:
            raise ProtocolError(f"the server sent {end} bytes of a result of {self.total}")
        if end % self._unit:
            raise ProtocolError(f"the server ended a message at byte {end}, inside an element")
        self.received = end

    def check_whole(self) -> None:
        """Raises if anything is missing. Call it when the server has ended the call with OK."""
        if self._device is None:
            raise ProtocolError("the server ended the call without a header")
        if self.received < self.until:
            raise ProtocolError(f"the server ended the call after {self.received} of {self.total} bytes")
        if self._described[0].state is not None and self.received == self.total and not self.next_state:
            raise ProtocolError("the server ended a generator's call without its next state")

    def store(self, data: memoryview, buffer: NDArray[np.uint8]) -> None:
        """Copies the data that was just accepted to its offset in the result."""
        sent, wanted, start = self._described[0].recipe.dtype, self._wanted.recipe.dtype, self.received - len(data)
        if sent is wanted:  # NumPy releases the GIL for this copy
            buffer[start : self.received] = np.frombuffer(data, np.uint8)
        else:
            place = slice(start // sent.itemsize, self.received // sent.itemsize)
            buffer.view(wanted.dtype)[place] = np.frombuffer(data, sent.dtype)

    def chunk(self, data: memoryview) -> tuple[Header, Array]:
        """Returns the header, and a new array with the data that was just accepted."""
        header = Header.of(self._wanted, self._device or "")
        return header, np.frombuffer(data, self._described[0].recipe.dtype.dtype).astype(header.dtype)

    def _check_headers(self, headers: Sequence[pb.TensorHeader]) -> None:
        if len(headers) != len(self._described):
            raise ProtocolError(f"the server sent {len(headers)} headers where {len(self._described)} were due")
        for header, request in zip(headers, self._described, strict=True):
            recipe = request.recipe
            got = (header.dtype, tuple(header.shape[:]), header.seed, header.total_bytes, header.inverse)
            seed, inverse = getattr(recipe, "short_seed", 0) or 0, getattr(recipe, "inverse", False)
            due = (recipe.dtype.code, request.selection.shape, seed, request.nbytes, inverse)
            if got != due:
                raise ProtocolError(f"the server's header has (dtype, shape, seed, bytes, inverse) {got}, not {due}")
            source = PROFILES[recipe.profile], getattr(recipe, "stream", 0)
            if header.profile and (header.profile, header.stream) != source:  # an older server sends neither
                raise ProtocolError(
                    f"the server's header has (profile, stream) {header.profile, header.stream}, not {source}"
                )
