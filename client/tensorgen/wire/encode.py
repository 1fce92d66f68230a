"""Values to protobuf messages."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.recipes import RECIPES, RandomRecipe, Recipe
from tensorgen.values.requests import STATE_VERSION, DeviceInfo, Request
from tensorgen.values.selection import Axis
from tensorgen.wire.frames import length_delimited, varint
from tensorgen.wire.recipes import CODECS, set_list
from tensorgen.wire.schema import DTYPES, OPERATIONS, PROFILES


def _axis(axis: Axis) -> pb.AxisSelection:
    if axis is None:
        return pb.AxisSelection(new_axis=True)
    if isinstance(axis, int):
        return pb.AxisSelection(index=axis)
    stop = None if axis.stop < 0 else axis.stop  # a range's -1 is before the start, a slice's is the last element
    return pb.AxisSelection(slice=pb.Slice(start=axis.start, stop=stop, step=axis.step))


def _leading(axes: Sequence[Axis], shape: tuple[int, ...]) -> Sequence[Axis]:
    """Without the last axes that are taken whole, which a request need not name."""
    for length in reversed(shape):
        if axes[-1] != range(length):
            break
        axes = axes[:-1]
    return axes


_unseeded: dict[Hashable, bytes] = {}
"""Serialised recipes, by what they have besides a seed. Copying one beats setting its fields."""

_REMEMBERED, _LONGEST_REMEMBERED = 1024, 1024


def _tags(operation: str) -> tuple[int, bytes, bytes]:
    """Those of a random operation's request in a Fetch, and of its seed and its stream."""
    field: Any = pb.FetchRequest.DESCRIPTOR.fields_by_name[operation]
    seed, stream = (varint(field.message_type.fields_by_name[name].number << 3) for name in ("seed", "stream"))
    return (field.number << 3) | 2, seed, stream


_TAGS = {operation: _tags(operation) for operation, kind in RECIPES.items() if issubclass(kind, RandomRecipe)}


def fetch_request(request: Request) -> bytes:
    """The serialised FetchRequest. A known recipe with a new seed is only joined, which is much quicker."""
    recipe, selection, device, state = request
    is_plain = not (selection.axes or device) and selection.indices is None and state is None
    if is_plain and isinstance(recipe, RandomRecipe) and (known := _unseeded.get(recipe.family())):
        tag, seed, stream = _TAGS[recipe.operation]
        return length_delimited(tag, b"".join((known, seed, varint(recipe.seed), stream, varint(recipe.stream))))
    holder = pb.FetchRequest()
    write_request(holder, request)
    return holder.SerializeToString()


def write_request(holder: pb.FetchRequest | pb.BatchItem, request: Request) -> Any:
    """Writes a request into the holder's field for its operation, and returns that field."""
    recipe, selection, device, state = request
    message = getattr(holder, recipe.operation)
    if not isinstance(recipe, RandomRecipe):
        _write_recipe(message, recipe)
    else:
        if known := _unseeded.get(family := recipe.family()):
            message.MergeFromString(known)
        else:
            _write_recipe(message, recipe)
            _remember(family, message, recipe)
        message.seed, message.stream = recipe.seed, recipe.stream
    if selection.indices is not None:
        set_list(message.selection.indices, "values", selection.indices)
    elif selection.axes:
        message.selection.axes.extend(map(_axis, _leading(selection.axes, recipe.shape)))
    if device:
        message.device = device
    if state is not None:
        message.generator.version, message.generator.position = STATE_VERSION, state
    return message


def _write_recipe(message: Any, recipe: Recipe) -> None:
    """All but its seed and stream."""
    CODECS[recipe.operation].write(message, recipe)
    message.dtype, message.profile = recipe.dtype.code, PROFILES[recipe.profile]
    if recipe.gpu is not None:
        message.gpu.sm_count, message.gpu.threads_per_sm = recipe.gpu.sm_count, recipe.gpu.threads_per_sm


def _remember(family: Hashable, message: Any, recipe: Recipe) -> None:
    if len(_unseeded) >= _REMEMBERED:
        _unseeded.clear()
    if len(getattr(recipe, "weights", ())) * 8 <= _LONGEST_REMEMBERED:
        _unseeded[family] = message.SerializeToString()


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
