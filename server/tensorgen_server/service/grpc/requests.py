"""Decodes a request's bytes into an order for the engine, in steps, reserving memory before it is allocated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.errors import InvalidArgument, ResourceExhausted, TensorgenError, one_of
from tensorgen.values.numbers import KINDS, gather_numbers
from tensorgen.values.recipes import RECIPES, RandomRecipe
from tensorgen.values.requests import CHUNK_BYTES, MAX_BATCH, Request
from tensorgen.values.selection import gather
from tensorgen.values.steps import Steps
from tensorgen.wire import decode
from tensorgen.wire.schema import ANY_OPERATION, REQUESTS
from tensorgen_server.engine.limits import Reservation
from tensorgen_server.engine.plan import KEPT_TABLE_BYTES, Item, Order
from tensorgen_server.service.calls import Call
from tensorgen_server.service.grpc import lists
from tensorgen_server.service.grpc.unknown_fields import parse

COPIES = 3
"""A request's memory as a multiple of its size. gRPC holds three copies as it hands one over."""

_SMALL_REQUEST_BYTES = 8 * 2**10
"""A message of up to this size goes straight to protobuf, which can make it a hundred times larger."""

# What a decoded and planned item takes beside its lists, measured and rounded up.
_ITEM_BYTES = 2560 + KEPT_TABLE_BYTES
_AXIS_BYTES = 320
_SEED_BYTES = 96

_OPERATIONS = {kind.rpc: operation for operation, kind in RECIPES.items() if kind.rpc not in ANY_OPERATION}


def decode_order(call: Call, raw: bytes) -> Steps[Order]:
    """Returns a call's order. Recipes check themselves, so any caller gets the SDK's errors."""
    method = call.method
    reservation = call.reservation
    reservation.limits.check_request_size(len(raw))
    decoder = _Decoder(len(raw), reservation)
    try:
        order = yield from (decoder.batch(raw) if method == "Batch" else decoder.tensor(call, raw))
    except (DecodeError, UnicodeDecodeError):
        raise InvalidArgument.about("request", raw[:16], f"a serialised {REQUESTS[method].DESCRIPTOR.name}") from None
    del raw
    reservation.hold_request(decoder.memory)
    return order


class _Decoder:
    """Decodes one request, and counts the memory of the result."""

    def __init__(self, nbytes: int, reservation: Reservation) -> None:
        self._nbytes = nbytes
        self._reservation = reservation
        self.memory = 0
        self._reserve(0)

    def _reserve(self, nbytes: int) -> None:
        self.memory += nbytes
        self._reservation.hold_request(max(COPIES * self._nbytes, self._nbytes + self.memory))

    def tensor(self, call: Call, raw: bytes) -> Steps[Order]:
        method = call.method
        message, cut_out = yield from _parse(REQUESTS[method], memoryview(raw))
        operation, message = _unwrap(message) if method in ANY_OPERATION else (_OPERATIONS[method], message)
        call.operation = operation
        request = yield from self._request(operation, message, cut_out, needs_seed=message.offset != 0)
        if method == "Fetch" and request.nbytes - message.offset > CHUNK_BYTES:
            problem = f"Fetch returns at most {CHUNK_BYTES:,} bytes, not {request.nbytes:,}: use a streaming call"
            raise ResourceExhausted(problem, field="shape")
        return Order([Item(request)], message.offset)

    def batch(self, raw: bytes) -> Steps[Order]:
        batch, sources = yield from _split_batch(raw)
        items: list[Item] = []
        tensors = 0
        for source in sources:
            holder, cut_out = (yield from _parse(pb.BatchItem, source)) if type(source) is memoryview else (source, {})
            try:
                items.append((yield from self._item(holder, cut_out, is_resumed=batch.offset != 0)))
            except TensorgenError as error:
                raise (error if isinstance(error, ResourceExhausted) else error.in_batch(tensors)) from None
            tensors += items[-1].tensors
            _check_count(tensors)
            yield
        return Order(items, batch.offset, is_batch=True)

    def _item(self, holder: pb.BatchItem, cut_out: lists.Lists, is_resumed: bool) -> Steps[Item]:
        operation, message = _unwrap(holder)
        seeds = holder.seeds
        streams = holder.streams
        request = yield from self._request(operation, message, cut_out, needs_seed=is_resumed and not seeds)
        if message.offset:
            raise InvalidArgument.about("offset", message.offset, "none inside a batch")
        if request.state is not None:
            raise InvalidArgument.about("generator", "set", "none inside a batch")
        if streams and len(streams) != len(seeds):
            raise InvalidArgument.about("streams", f"{len(streams)} values", f"none, or {len(seeds)} as in seeds")
        if not seeds:
            return Item(request)
        if not isinstance(request.recipe, RandomRecipe):
            raise InvalidArgument.about("seeds", seeds[:4], f"none for {operation}")
        self._reserve(len(seeds) * _SEED_BYTES)
        return Item(request, seeds[:], streams[:] or [request.recipe.stream] * len(seeds))

    def _request(self, operation: str, message: Any, cut_out: lists.Lists, needs_seed: bool) -> Steps[Request]:
        numbers = {}
        counts = {}
        if cut_out:
            counts = {name: sum(map(len, pieces)) // 8 for name, pieces in cut_out.items()}
            self._reserve(8 * sum(counts.values()))
            for name in sorted(KINDS.keys() & cut_out):
                numbers[name] = yield from gather_numbers(name, counts[name], lists.arrays(cut_out[name], KINDS[name]))
        request = decode.request(operation, message, **numbers)
        recipe = request.recipe
        axes = len(recipe.shape) + len(request.selection.axes)
        self._reserve(_ITEM_BYTES + _AXIS_BYTES * axes)
        if lists.INDICES in cut_out:
            indices = lists.arrays(cut_out[lists.INDICES], "<i8")
            request = request._replace(selection=(yield from gather(recipe.shape, counts[lists.INDICES], indices)))
        if isinstance(recipe, RandomRecipe):
            if message.HasField("generator"):
                request = request.at(decode.state(message.generator))
            if (needs_seed or request.state) and isinstance(recipe.seed, int) and not message.HasField("seed"):
                raise InvalidArgument.about("seed", None, "the seed that its header gave, since it continues a call")
        return request


def _parse(kind: Any, raw: memoryview) -> Steps[tuple[Any, lists.Lists]]:
    """Returns a message, and the lists that were cut out of it."""
    cut_out: lists.Lists = {}
    rest = bytes(raw) if len(raw) <= _SMALL_REQUEST_BYTES else (yield from lists.cut_out(raw, kind.DESCRIPTOR, cut_out))
    return parse(kind, rest), cut_out


def _split_batch(raw: bytes) -> Steps[tuple[pb.BatchRequest, Sequence[Any]]]:
    """Returns a batch and its items. Those of a large batch are counted, and left as bytes to parse one by one."""
    if len(raw) <= _SMALL_REQUEST_BYTES:
        batch = parse(pb.BatchRequest, raw)
        _check_count(len(batch.items))
        return batch, batch.items
    rest = bytearray()
    items = []
    for count, field in enumerate(lists.fields(memoryview(raw)), 1):
        if field.number == pb.BatchRequest.ITEMS_FIELD_NUMBER and field.is_delimited:
            items.append(field.payload)
            _check_count(len(items))
        else:
            lists.keep(rest, field.encoded)
        if count % lists.FIELDS_PER_STEP == 0:
            yield
    return parse(pb.BatchRequest, bytes(rest)), items


def _check_count(tensors: int) -> None:
    if tensors > MAX_BATCH:
        raise InvalidArgument.about("items", f"{tensors} tensors or more", f"at most {MAX_BATCH} in one call")


def _unwrap(holder: pb.FetchRequest | pb.BatchItem) -> tuple[str, Any]:
    """Returns the operation and the request inside a message that can hold any."""
    operation = holder.WhichOneof("request")
    if operation is None:
        raise InvalidArgument.about("request", None, one_of(RECIPES))
    return operation, getattr(holder, operation)
