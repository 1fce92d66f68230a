"""Converts protobuf messages to values. Recipes check their own arguments, so any client gets the SDK's errors."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.arguments import MAX_RANK
from tensorgen.values.errors import InvalidArgument, ProtocolError
from tensorgen.values.numbers import Numbers
from tensorgen.values.positions import checksum
from tensorgen.values.profiles import Gpu, Profile
from tensorgen.values.recipes import RECIPES, RandomRecipe
from tensorgen.values.requests import STATE_VERSION, DeviceInfo, Request
from tensorgen.values.selection import select
from tensorgen.wire.recipes import optional, read_fields
from tensorgen.wire.schema import DTYPES_BY_CODE, OPERATIONS, PROFILES, read_enum

_PROFILES = {0: Profile.NATIVE} | {number: profile for profile, number in PROFILES.items()}
_OPERATIONS = {number: name for name, number in OPERATIONS.items()}


def _axis(axis: pb.AxisSelection) -> int | slice | None:
    kind = axis.WhichOneof("kind")
    if kind == "index":
        return axis.index
    if kind == "new_axis":
        if not axis.new_axis:
            raise InvalidArgument.about("select.new_axis", False, "true, or another kind of axis")
        return None
    ends = axis.slice
    return slice(optional(ends, "start"), optional(ends, "stop"), optional(ends, "step"))


def _selection_key(message: pb.Selection) -> object:
    if message.HasField("indices"):
        if message.axes:
            raise InvalidArgument.about("select", "axes and indices", "one of the two")
        packed, count = message.indices.SerializeToString(), len(message.indices.values)
        return np.frombuffer(packed, "<i8", count, len(packed) - 8 * count)  # a hundred times quicker than iterating
    if len(message.axes) > 2 * MAX_RANK:
        raise InvalidArgument.about("select", f"{len(message.axes)} axes", f"at most {2 * MAX_RANK}")
    return tuple(map(_axis, message.axes))


def state(message: pb.GeneratorState) -> bytes:
    """Checks a generator's state, and returns its position."""
    if message.version != STATE_VERSION and (message.version or message.position):
        raise InvalidArgument.about("generator.version", message.version, str(STATE_VERSION))
    if message.position and message.HasField("checksum") and message.checksum != checksum(message.position):
        raise InvalidArgument.about("generator.position", message.position, "one that has its checksum: is it damaged?")
    return message.position


def _seed(message: Any) -> int | list[int] | None:
    words: list[int] = getattr(message, "seed_words", [])
    if words and message.HasField("seed"):
        raise InvalidArgument.about("seed_words", words[:4], "none beside a seed")
    return words[:] if words else optional(message, "seed")


def _stream(message: Any) -> int | str:
    if message.stream and message.HasField("stream_name"):
        raise InvalidArgument.about("stream_name", message.stream_name, "none beside a stream")
    stream: int | str = optional(message, "stream_name", message.stream)
    return stream


def request(operation: str, message: Any, **cut_out: Numbers) -> Request:
    """Checks a request message and returns its `Request`. It draws a seed if the message has none.

    The caller checks the generator's state, and that there are no unknown fields. `cut_out` has the long lists that
    the server removed from the message before parsing it.
    """
    kind = RECIPES[operation]
    common: dict[str, Any] = {}
    common["dtype"] = read_enum("dtype", message.dtype, DTYPES_BY_CODE)
    common["profile"] = read_enum("profile", message.profile, _PROFILES)
    if message.HasField("gpu"):
        common["gpu"] = Gpu(message.gpu.sm_count, message.gpu.threads_per_sm)
    if issubclass(kind, RandomRecipe):
        common["seed"], common["stream"] = _seed(message), _stream(message)
    recipe = kind(**read_fields(kind, message, cut_out), **common)
    key = _selection_key(message.selection) if message.HasField("selection") else None
    return Request(recipe, select(recipe.shape, key), message.device, None)


def devices(raw: bytes) -> list[DeviceInfo]:
    """Returns the device list, without any operation, profile or dtype that this SDK does not know."""
    try:
        response = pb.ListDevicesResponse.FromString(raw)
    except DecodeError as error:
        raise ProtocolError(f"the server sent a message that is not a device list: {error}") from None
    return [_device(message, response.version) for message in response.devices]


def _device(message: pb.Device, version: str) -> DeviceInfo:
    kernels = {
        (_OPERATIONS[group.operation], _PROFILES[group.profile]): tuple(
            filter(None, map(DTYPES_BY_CODE.get, group.dtypes))
        )
        for group in message.kernels
        if group.operation in _OPERATIONS and group.profile in _PROFILES
    }
    return DeviceInfo(message.name, message.description, kernels, message.problem or None, message.is_default, version)
