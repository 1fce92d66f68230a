"""From a request's bytes to an order for the engine, in steps, with the memory for it admitted first."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.errors import InvalidArgument, ResourceExhausted, TensorgenError, one_of
from tensorgen.values.numbers import KINDS, gather_numbers
from tensorgen.values.recipes import RECIPES
from tensorgen.values.requests import CHUNK_BYTES, MAX_BATCH
from tensorgen.values.selection import gather
from tensorgen.values.steps import Steps
from tensorgen.wire.schema import REQUESTS
from tensorgen_server.engine.admission import SLOT_REQUEST_BYTES, Limits, Reservation
from tensorgen_server.engine.items import KNOWN_PER_STEP, Item, Order, Template
from tensorgen_server.service import compression, fields
from tensorgen_server.service.plans import RANDOM, CutOut, item_of
from tensorgen_server.service.unknown_fields import parse

COPIES = 3
"""A request's memory as a multiple of its size. gRPC holds three copies as it hands one over; we then make a second."""

_PARSED_WHOLE = 8 * 2**10
"""Up to this size a message goes straight to protobuf, which can make it a hundred times larger."""

SHORT_BATCH_BYTES = 512
"""A batch of up to this size is one step to read."""

KNOWN_BATCH_ITEMS, KNOWN_BATCH_BYTES = 256, 12 * 2**10
"""So is one within both of these, if earlier calls have checked its items. There is room for 64-bit seeds."""

_SEED_BYTES = 96
_OPERATIONS = {kind.rpc: operation for operation, kind in RECIPES.items()}


def largest_request(limits: Limits) -> int:
    """The memory to admit for a request whose size is not known yet."""
    return min(COPIES * limits.settings.max_request_bytes, limits.memory.most)


def read_short(method: str, raw: bytes) -> Order | None:
    """The order of a request that is one step to read, and so small that its call's slot covers what it becomes.

    None for any other, and for one that is compressed or wrong: only a `Reader` refuses anything.
    """
    if len(raw) > (KNOWN_BATCH_BYTES if method == "Batch" else _PARSED_WHOLE) or compression.is_compressed(raw):
        return None
    try:
        message = parse(REQUESTS[method], raw)
        if method == "Batch":
            return _short_batch(message, may_be_new=len(raw) <= SHORT_BATCH_BYTES)
        operation, message = _held(message) if method == "Fetch" else (_OPERATIONS[method], message)
        item, _ = item_of(operation, message, message.offset != 0)
        return _lone_order(method, item, message.offset)
    except (TensorgenError, DecodeError, UnicodeDecodeError):
        return None


def _short_batch(message: pb.BatchRequest, may_be_new: bool) -> Order | None:
    if len(message.items) > KNOWN_BATCH_ITEMS:
        return None
    items, offset = [], message.offset
    for holder in message.items:
        item, _ = _batch_item(holder, offset != 0)
        if not (may_be_new or item.template.is_checked):
            return None
        items.append(item)
    return Order(items, offset, is_batch=True)


class Reader:
    """Reads one call's request."""

    def __init__(self, raw: bytes, reservation: Reservation) -> None:
        self._raw: bytes | bytearray = raw
        self._reservation = reservation
        self.memory = 0
        """What the order takes, once the request's bytes are dropped."""
        self._admit_bytes(len(raw))

    def _admit_bytes(self, nbytes: int, at_least: int = 0) -> None:
        self._reservation.limits.check("max_request_bytes", nbytes, "the request has {:,} bytes or more")
        self._reservation.hold_request(max(COPIES * nbytes, COPIES * len(self._raw), at_least))

    def _admit_inflating(self, nbytes: int) -> None:
        """All at once, or requests that grew side by side could each be refused for want of the others' memory."""
        is_small = COPIES * nbytes <= SLOT_REQUEST_BYTES
        self._admit_bytes(nbytes, at_least=0 if is_small else largest_request(self._reservation.limits))

    def read(self, method: str) -> Steps[Order]:
        """The order of a call to this method."""
        if compression.is_compressed(self._raw):
            self._raw = yield from compression.inflate(bytes(self._raw), self._admit_inflating)
            self._admit_bytes(len(self._raw))
        try:
            if method == "Batch":
                return (yield from self._batch())
            if len(self._raw) <= _PARSED_WHOLE:
                message, lists = parse(REQUESTS[method], bytes(self._raw)), None
            else:
                message, lists = yield from _parse_large(REQUESTS[method], memoryview(self._raw))
            operation, message = _held(message) if method == "Fetch" else (_OPERATIONS[method], message)
            read = functools.partial(item_of, operation, message, message.offset != 0)
            item = (yield from self._with_lists(read, lists)) if lists else self._admitted(*read())
        except (DecodeError, UnicodeDecodeError):
            raise InvalidArgument.about("request", bytes(self._raw[:16]), f"a serialised {method}Request") from None
        return _lone_order(method, item, message.offset)

    def _batch(self) -> Steps[Order]:
        sources: Sequence[Any]
        if is_split := len(self._raw) > _PARSED_WHOLE:
            message, sources = yield from self._split_batch()
        else:
            message = parse(pb.BatchRequest, bytes(self._raw))
            sources = message.items
        _check_count(len(sources))
        items, is_resumed, before = [], message.offset != 0, 0
        for count, source in enumerate(sources, 1):
            holder: Any
            holder, lists = (yield from _parse_large(pb.BatchItem, source)) if is_split else (source, None)
            try:
                if lists:
                    item = yield from self._with_lists(functools.partial(_batch_item, holder, is_resumed), lists)
                else:
                    item, memory = _batch_item(holder, is_resumed)
                    self._admit(memory)
            except TensorgenError as error:
                is_about_item = not isinstance(error, ResourceExhausted)
                raise (error.in_batch(before) if is_about_item else error) from None
            items.append(item)
            _check_count(before := before + (tensors := len(item.seeds) or 1))
            if tensors > 1 or not item.template.is_checked or count % KNOWN_PER_STEP == 0:
                yield
        return Order(items, message.offset, is_batch=True)

    def _split_batch(self) -> Steps[tuple[pb.BatchRequest, list[memoryview]]]:
        rest, items = bytearray(), []
        for count, field in enumerate(fields.fields(memoryview(self._raw)), 1):
            if field.number == pb.BatchRequest.ITEMS_FIELD_NUMBER and field.is_delimited:
                items.append(field.payload)
                _check_count(len(items))
            else:
                fields.append_small(rest, field.whole)
            if count % fields.FIELDS_PER_STEP == 0:
                yield
        return parse(pb.BatchRequest, bytes(rest)), items

    def _with_lists(self, read: Callable[[CutOut], tuple[Item, int]], lists: fields.Lists) -> Steps[Item]:
        """The item that `read` gives, with the lists that were cut out of its message."""
        counts = {name: sum(map(len, pieces)) // 8 for name, pieces in lists.items()}
        self._admit(8 * sum(counts.values()))
        cut_out = {}
        for name in sorted(KINDS.keys() & lists):
            cut_out[name] = yield from gather_numbers(name, counts[name], fields.number_pieces(name, lists[name]))
        item = self._admitted(*read(cut_out))
        if fields.INDICES not in lists:
            return item
        request, pieces = item.template.request, fields.index_pieces(lists[fields.INDICES])
        selection = yield from gather(request.recipe.shape, counts[fields.INDICES], pieces)
        return item._replace(template=Template(request._replace(selection=selection)))

    def _admitted(self, item: Item, memory: int) -> Item:
        self._admit(memory)
        return item

    def _admit(self, nbytes: int) -> None:
        self.memory += nbytes
        if len(self._raw) + self.memory > SLOT_REQUEST_BYTES:
            self._reservation.hold_request(max(COPIES * len(self._raw), len(self._raw) + self.memory))


def _batch_item(holder: pb.BatchItem, is_resumed: bool, cut_out: CutOut = None) -> tuple[Item, int]:
    """As `item_of`, with the seeds and streams that the holder may have."""
    (operation, message), seeds, streams = _held(holder), holder.seeds, holder.streams
    item, memory = item_of(operation, message, is_resumed and not seeds, cut_out)
    if message.offset or item.template.request.state is not None:
        field, value = ("offset", message.offset) if message.offset else ("generator", "set")
        raise InvalidArgument.about(field, value, "none inside a batch")
    if not (seeds or streams):
        return item, memory
    if streams and len(streams) != len(seeds):
        raise InvalidArgument.about("streams", f"{len(streams)} values", f"none, or {len(seeds)} as in seeds")
    if operation not in RANDOM:
        raise InvalidArgument.about("seeds", seeds[:4], f"none for {operation}")
    return Item(item.template, seeds[:], streams[:] or [*item.streams] * len(seeds)), memory + len(seeds) * _SEED_BYTES


def _lone_order(method: str, item: Item, offset: int) -> Order:
    if method == "Fetch" and item.template.nbytes - offset > CHUNK_BYTES:
        problem = f"Fetch returns at most {CHUNK_BYTES:,} bytes, not {item.template.nbytes:,}: use a streaming call"
        raise ResourceExhausted(problem, field="shape")
    return Order([item], offset)


def _check_count(tensors: int) -> None:
    if tensors > MAX_BATCH:
        raise InvalidArgument.about("items", f"{tensors} tensors or more", f"at most {MAX_BATCH} in one call")


def _held(holder: pb.FetchRequest | pb.BatchItem) -> tuple[str, Any]:
    """The operation and the request inside a message that can hold any."""
    operation = holder.WhichOneof("request")
    if operation is None:
        raise InvalidArgument.about("request", None, one_of(RECIPES))
    return operation, getattr(holder, operation)


def _parse_large(kind: Any, raw: memoryview) -> Steps[tuple[Any, fields.Lists]]:
    """The message, and the lists that were cut out of it."""
    lists: fields.Lists = {}
    rest = bytes(raw) if len(raw) <= _PARSED_WHOLE else (yield from fields.cut_out_lists(raw, kind.DESCRIPTOR, lists))
    return parse(kind, rest), lists
