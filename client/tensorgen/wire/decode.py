"""Protobuf messages to values. Recipes check their own arguments, so a raw caller gets the SDK's errors."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.arguments import MAX_RANK, Number
from tensorgen.values.errors import InvalidArgument, ProtocolError, TensorgenError, one_of
from tensorgen.values.profiles import Gpu, Profile
from tensorgen.values.recipes import Diagonal, Linspace, Normal, RandomRecipe, Randperm, Recipe, Uniform
from tensorgen.values.requests import MAX_BATCH, STATE_VERSION, DeviceInfo, Request
from tensorgen.values.selection import select
from tensorgen.wire.schema import DTYPES, OPERATIONS, PROFILES

_T = TypeVar("_T")

_DTYPES = {0: None} | {number: dtype for dtype, number in DTYPES.items()}
_PROFILES = {0: Profile.NATIVE} | {number: profile for profile, number in PROFILES.items()}
_OPERATIONS = {number: name for name, number in OPERATIONS.items()}
_DECIMAL = re.compile(r"[-+]?[0-9]{1,309}")


def _enum(field: str, number: int, table: Mapping[Any, _T]) -> _T:
    if number not in table:
        raise InvalidArgument.about(field, number, one_of(f"{key} ({value})" for key, value in table.items() if key))
    return table[number]


def _number(message: Any, field: str, default: Number) -> Number:
    which = message.WhichOneof(f"{field}_kind")
    if which is None:
        return default
    value: float | str = getattr(message, which)
    if isinstance(value, float):
        return value
    if not _DECIMAL.fullmatch(value):
        raise InvalidArgument.about(which, value, "a decimal integer")
    return int(value)


def _optional(message: Any, field: str, default: Any = None) -> Any:
    return getattr(message, field) if message.HasField(field) else default


def _shape(message: Any) -> list[int]:
    lengths: list[int] = message.shape[: MAX_RANK + 1]
    return lengths


def _seeding(message: Any) -> dict[str, Any]:
    if not message.HasField("seed") and (message.offset or message.generator.position):
        raise InvalidArgument.about("seed", None, "the seed that the first header gave, since this call continues one")
    return {"seed": _optional(message, "seed"), "stream": message.stream}


def _linspace(message: pb.LinspaceRequest, **types: Any) -> Linspace:
    start, stop = _number(message, "start", 0), _number(message, "stop", 0)
    return Linspace(start, stop, message.num, endpoint=_optional(message, "endpoint", True), **types)


def _uniform(message: pb.UniformRequest, **types: Any) -> Uniform:
    diag = None
    if message.HasField("diag"):
        diag = Diagonal(message.diag.num, message.diag.step, _number(message.diag, "value", 1))
    low, high = _number(message, "low", 0), _number(message, "high", 1)
    return Uniform(_shape(message), low, high, diag=diag, **_seeding(message), **types)


def _randperm(message: pb.RandpermRequest, **types: Any) -> Randperm:
    return Randperm(message.n, **_seeding(message), **types)


def _normal(message: pb.NormalRequest, **types: Any) -> Normal:
    std, low, high = _optional(message, "std", 1), _optional(message, "low"), _optional(message, "high")
    return Normal(_shape(message), message.mean, std, low=low, high=high, **_seeding(message), **types)


_READERS: dict[str, Callable[..., Recipe]] = {
    "linspace": _linspace,
    "uniform": _uniform,
    "randperm": _randperm,
    "normal": _normal,
}


def _axis(axis: pb.AxisSelection) -> int | slice | None:
    kind = axis.WhichOneof("kind")
    if kind == "index":
        return axis.index
    if kind == "new_axis":
        if not axis.new_axis:
            raise InvalidArgument.about("select.new_axis", False, "true, or another kind of axis")
        return None
    return slice(*(_optional(axis.slice, field) for field in ("start", "stop", "step")))


def _selection_key(message: pb.Selection) -> object:
    if message.HasField("indices"):
        if message.axes:
            raise InvalidArgument.about("select", "axes and indices", "one of the two")
        message.indices.DiscardUnknownFields()
        packed, count = message.indices.SerializeToString(), len(message.indices.values)
        return np.frombuffer(packed, "<i8", count, len(packed) - 8 * count)  # a hundred times quicker than iterating
    if len(message.axes) > 2 * MAX_RANK:
        raise InvalidArgument.about("select", f"{len(message.axes)} axes", f"at most {2 * MAX_RANK}")
    return tuple(map(_axis, message.axes))


def _state(message: pb.GeneratorState) -> bytes:
    if message.version != STATE_VERSION and (message.version or message.position):
        raise InvalidArgument.about("generator.version", message.version, str(STATE_VERSION))
    return message.position


def request(operation: str, message: Any) -> Request:
    """Checks one of the four request messages."""
    recipe = _READERS[operation](
        message,
        dtype=_enum("dtype", message.dtype, _DTYPES),
        profile=_enum("profile", message.profile, _PROFILES),
        gpu=Gpu(message.gpu.sm_count, message.gpu.threads_per_sm) if message.HasField("gpu") else None,
    )
    key = _selection_key(message.selection) if message.HasField("selection") else None
    in_sequence = isinstance(recipe, RandomRecipe) and message.HasField("generator")
    state = _state(message.generator) if in_sequence else None
    return Request(recipe, select(recipe.shape, key), message.device, state)


def held_request(holder: pb.FetchRequest | pb.BatchItem) -> tuple[Request, int]:
    """The request inside a message that can hold any, and its offset."""
    operation = holder.WhichOneof("request")
    if operation is None:
        raise InvalidArgument.about("request", None, one_of(_READERS))
    message = getattr(holder, operation)
    return request(operation, message), message.offset


def batch_requests(message: pb.BatchRequest) -> list[list[Request]]:
    """The requests of each item of a batch."""
    count = max(len(message.items), sum(len(item.seeds) or 1 for item in message.items[:MAX_BATCH]))
    if count > MAX_BATCH:
        raise InvalidArgument.about("items", f"{count} tensors", f"at most {MAX_BATCH} in one call")
    families: list[list[Request]] = []
    for item in message.items:
        members: list[Request] = []
        families.append(members)
        try:
            _read_item(item, members, resumed=message.offset != 0)
        except TensorgenError as error:
            raise error.in_batch(sum(map(len, families))) from None
    return families


def _read_item(item: pb.BatchItem, members: list[Request], resumed: bool) -> None:
    """Appends as it goes, so that after an error the list's length says which member was at fault."""
    first, offset = held_request(item)
    recipe, seeds = first.recipe, item.seeds
    if offset or first.state is not None:
        raise InvalidArgument.about("offset" if offset else "generator", offset or "set", "none inside a batch")
    if item.streams and len(item.streams) != len(seeds):
        raise InvalidArgument.about("streams", f"{len(item.streams)} values", f"none, or {len(seeds)} as in seeds")
    if not isinstance(recipe, RandomRecipe):
        if seeds:
            raise InvalidArgument.about("seeds", seeds[:4], "none for linspace")
    elif seeds:
        for seed, stream in zip(seeds, item.streams or [recipe.stream] * len(seeds), strict=True):
            members.append(Request(recipe.with_seed(seed, stream), first.selection, first.device))
        return
    elif resumed and not getattr(item, recipe.operation).HasField("seed"):
        raise InvalidArgument.about("seed", None, "the seed that its header gave, since this call resumes a batch")
    members.append(first)


def devices(raw: bytes) -> list[DeviceInfo]:
    """The device list, less whatever a newer server has that this SDK cannot name."""
    try:
        return [_device(message) for message in pb.ListDevicesResponse.FromString(raw).devices]
    except DecodeError as error:
        raise ProtocolError(f"the server sent a message that is not a device list: {error}") from None


def _device(message: pb.Device) -> DeviceInfo:
    kernels = {
        (_OPERATIONS[group.operation], _PROFILES[group.profile]): tuple(filter(None, map(_DTYPES.get, group.dtypes)))
        for group in message.kernels
        if group.operation in _OPERATIONS and group.profile in _PROFILES
    }
    return DeviceInfo(message.name, message.description, kernels, message.problem or None, message.is_default)
