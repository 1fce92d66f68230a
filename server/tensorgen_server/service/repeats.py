"""Finds the plan of a small call by its request's bytes, where only the digits of its seed and stream are new.

To read those with protobuf takes longer than to fill 4 KiB. Nothing is checked or planned here: a call's step is kept
only once this server has answered it at once, and the reader has confirmed where the seed and the stream lie.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.wire import frames
from tensorgen.wire.headers import with_seed
from tensorgen.wire.writers import varint
from tensorgen_server.backends.cpu import NativeKernel
from tensorgen_server.cache import BoundedCache
from tensorgen_server.engine.at_once import AtOnce
from tensorgen_server.engine.items import Item
from tensorgen_server.service.calls import Call
from tensorgen_server.service.fields import read_varint
from tensorgen_server.service.requests import read_short

_UINT64 = rb"([\x80-\xff]{0,8}[\x00-\x7f]|[\x80-\xff]{9}[\x00\x01])"
_SEED, _STREAM = varint(pb.UniformRequest.SEED_FIELD_NUMBER << 3), varint(pb.UniformRequest.STREAM_FIELD_NUMBER << 3)
_SEEDED = re.compile(b"(.*)%b%b(?:%b%b)?(.*)" % (re.escape(_SEED), _UINT64, re.escape(_STREAM), _UINT64), re.DOTALL)
"""What looks like a seed, perhaps a stream, and the bytes around them."""

_STEP_BYTES, _BYTES_PER_REQUEST_BYTE = 1024, 16
"""The allowance for a step, beside its table."""

_START_BYTES = 128

_USES_TO_KEEP = 4
"""To keep a step takes about as long as two calls save by it, so it is not done for a plan that is seldom used."""


class _Step(NamedTuple):
    operation: str
    kernel: NativeKernel
    nbytes: int
    before_seed: bytes
    after_seed: bytes
    """The response, up to its data."""


class Repeats:
    """For the event loop's thread alone."""

    def __init__(self, at_once: AtOnce) -> None:
        self._at_once = at_once
        self._known: BoundedCache[_Step] = BoundedCache(5 * 2**20)
        self._starts: BoundedCache[bool] = BoundedCache(2**20)
        """How the kept requests begin, so that most others need no search."""

    def answer(self, call: Call, raw: bytes) -> bytes | None:
        """The response, if its step is kept."""
        if call.method == "Batch" or not self._starts.get(_start_of(raw)):
            return None
        before, seed, stream, after = _pieces(raw, _SEEDED.fullmatch(raw))
        if (step := self._known.get((call.method, before, len(seed), len(stream), after))) is None:
            return None
        operation, kernel, nbytes, before_seed, after_seed = step
        data = self._at_once.fill_again(kernel, operation, nbytes, _value(seed), _value(stream))
        call.operation, call.device = operation, self._at_once.host.name
        return b"".join((before_seed, seed, after_seed, data))

    def offer(self, call: Call, raw: bytes, item: Item) -> None:
        """Takes the lone item of a call that was answered at once."""
        item.template.uses += 1
        if item.template.uses >= _USES_TO_KEEP:
            self._keep(call, raw, item)

    def _keep(self, call: Call, raw: bytes, item: Item) -> None:
        template = item.template
        if not (template.kernel and template.constants and self._at_once.engine.names_host(template.request)):
            return
        found = _SEEDED.fullmatch(raw)
        if bool(found) != bool(item.seeds) or (found and not _holds_seeds(call.method, found, item)):
            return
        before, seed, stream, after = _pieces(raw, found)
        header = with_seed(template.header, item.seeds[0] if found else None)
        start, _, end = frames.prefix([header], 0, template.nbytes).partition(header)
        step = _Step(call.operation, template.kernel, template.nbytes, start + header.removesuffix(seed), end)
        memory = _STEP_BYTES + _BYTES_PER_REQUEST_BYTE * len(raw) + template.constants.table_bytes
        self._known.put((call.method, before, len(seed), len(stream), after), step, memory)
        self._starts.put(_start_of(raw), True, _START_BYTES)


def _start_of(raw: bytes) -> int:
    """Stands for a request's length, and for its first bytes as far as they cannot be the seed."""
    return hash((len(raw), raw[:64].partition(_SEED)[0]))


def _pieces(raw: bytes, found: re.Match[bytes] | None) -> tuple[bytes, ...]:
    """What stands before the seed, the seed, the stream, and the rest. A linspace has only the first."""
    return found.groups(b"") if found else (raw, b"", b"", b"")


def _holds_seeds(method: str, found: re.Match[bytes], item: Item) -> bool:
    """Whether those are the seed, written as in a header, and the stream: to change a bit of each changes just them."""
    template, (seed,), (stream,) = item
    if found[2] != varint(seed) or _value(found[3] or b"") != stream:
        return False
    changed = bytearray(found.string)
    changed[found.start(2)] ^= 1
    if found[3]:
        changed[found.start(3)] ^= 2
    order = read_short(method, bytes(changed))
    return order is not None and order.items[0] == (template, (seed ^ 1,), (stream ^ 2 if found[3] else 0,))


def _value(digits: bytes) -> int:
    """0 for a field that is absent."""
    return read_varint(digits, 0, bits=64)[0] if digits else 0
