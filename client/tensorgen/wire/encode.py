"""Values to protobuf messages."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.recipes import RandomRecipe
from tensorgen.values.requests import STATE_VERSION, DeviceInfo, Request
from tensorgen.values.selection import Axis
from tensorgen.wire.recipes import CODECS, set_list
from tensorgen.wire.schema import DTYPES, OPERATIONS, PROFILES


def _axis(axis: Axis) -> pb.AxisSelection:
    if axis is None:
        return pb.AxisSelection(new_axis=True)
    if isinstance(axis, int):
        return pb.AxisSelection(index=axis)
    stop = None if axis.stop < 0 else axis.stop  # a range's -1 is before the start, a slice's is the last element
    return pb.AxisSelection(slice=pb.Slice(start=axis.start, stop=stop, step=axis.step))


_unseeded: dict[Hashable, bytes] = {}
"""Serialised requests for whole tensors, by what they have besides a seed. Copying one beats setting its fields."""

_REMEMBERED, _LONGEST_REMEMBERED = 1024, 1024


def write_request(holder: pb.FetchRequest | pb.BatchItem, request: Request) -> Any:
    """Writes a request into the holder's field for its operation, and returns that field."""
    recipe, key = request.recipe, request.family()
    if key is None or not isinstance(recipe, RandomRecipe):
        return _write_fields(holder, request)
    if (known := _unseeded.get(key)) is None:
        if len(_unseeded) >= _REMEMBERED:
            _unseeded.clear()
        message = _write_fields(holder, request)
        if len(getattr(recipe, "weights", ())) * 8 <= _LONGEST_REMEMBERED:
            _unseeded[key] = holder.SerializeToString()
    else:
        holder.MergeFromString(known)
        message = getattr(holder, recipe.operation)
        message.seed, message.stream = recipe.seed, recipe.stream
    return message


def _write_fields(holder: pb.FetchRequest | pb.BatchItem, request: Request) -> Any:
    recipe, selection = request.recipe, request.selection
    message = getattr(holder, recipe.operation)
    CODECS[recipe.operation].write(message, recipe)
    message.dtype, message.profile = recipe.dtype.code, PROFILES[recipe.profile]
    if isinstance(recipe, RandomRecipe):
        message.seed, message.stream = recipe.seed, recipe.stream
    if recipe.gpu is not None:
        message.gpu.sm_count, message.gpu.threads_per_sm = recipe.gpu.sm_count, recipe.gpu.threads_per_sm
    if selection.indices is not None:
        set_list(message.selection.indices, "values", selection.indices)
    elif selection.axes:
        message.selection.axes.extend(map(_axis, selection.axes))
    if request.device:
        message.device = request.device
    if request.state is not None:
        message.generator.version, message.generator.position = STATE_VERSION, request.state
    return message


def batch_request(requests: Sequence[Request]) -> tuple[pb.BatchRequest, list[Request]]:
    """The message for whole tensors on one device, and the first request of each of its items.

    Neighbours that differ only in seed and stream share an item, which the server checks once.
    """
    items: list[tuple[Request, list[RandomRecipe]]] = []
    last_unseeded: object = None
    for request in requests:
        recipe = request.recipe
        unseeded = recipe.family() if isinstance(recipe, RandomRecipe) else object()
        if unseeded != last_unseeded:
            items.append((request, []))
            last_unseeded = unseeded
        if isinstance(recipe, RandomRecipe):
            items[-1][1].append(recipe)
    message = pb.BatchRequest()
    for request, members in items:
        item = message.items.add()
        write_request(item, request)
        if len(members) > 1:
            item.seeds.extend([member.seed for member in members])
            item.streams.extend([member.stream for member in members])
    return message, [request for request, _ in items]


def device(info: DeviceInfo) -> pb.Device:
    """A row of the device list."""
    kernels = [
        pb.KernelGroup(operation=OPERATIONS[operation], profile=PROFILES[profile], dtypes=[DTYPES[d] for d in dtypes])
        for (operation, profile), dtypes in info.kernels.items()
    ]
    return pb.Device(
        name=info.name,
        description=info.description,
        kernels=kernels,
        problem=info.problem or "",
        is_default=info.is_default,
    )
