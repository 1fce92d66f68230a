"""Converts values to protobuf messages."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.positions import checksum
from tensorgen.values.recipes import RECIPES, RandomRecipe
from tensorgen.values.requests import STATE_VERSION, DeviceInfo, Request
from tensorgen.values.selection import Axis, Selection
from tensorgen.wire.recipes import write_fields, write_list
from tensorgen.wire.schema import ANY_OPERATION, DTYPES, OPERATIONS, PROFILES, REQUESTS


def stream_request(request: Request) -> bytes:
    """Returns the request of the method that streams the operation."""
    if request.recipe.rpc in ANY_OPERATION:
        return fetch_request(request)
    message = REQUESTS[request.recipe.rpc]()
    _write(request, message)
    serialised: bytes = message.SerializeToString()
    return serialised


def fetch_request(request: Request) -> bytes:
    """Returns the FetchRequest."""
    holder = pb.FetchRequest()
    _write(request, getattr(holder, request.recipe.operation))
    return holder.SerializeToString()


def resumed(method: str, operation: str, message: bytes, offset: int) -> bytes:
    """Adds an offset to a serialised request that has none. Protobuf merges messages that are concatenated."""
    fields = {operation: {"offset": offset}} if method in ANY_OPERATION else {"offset": offset}
    addition: bytes = REQUESTS[method](**fields).SerializeToString()
    return message + addition


def batch_request(requests: Sequence[Request]) -> tuple[bytes, list[Request]]:
    """Returns the BatchRequest, and the first request of each of its items.

    Neighbours that differ only in seed and stream share an item, which the server checks once.
    """
    groups: list[list[Any]] = []
    last_family: Hashable = None
    for request in requests:
        family = request.family()
        if family is None or family != last_family:
            groups.append([])
        groups[-1].append(request)
        last_family = family
    batch = pb.BatchRequest()
    for group in groups:
        item = batch.items.add()
        _write(group[0], getattr(item, group[0].recipe.operation))
        if len(group) > 1:
            item.seeds.extend([member.recipe.seed for member in group])
            item.streams.extend([member.recipe.stream for member in group])
    return batch.SerializeToString(), [group[0] for group in groups]


def _write(request: Request, message: Any) -> None:
    recipe, selection, device, state = request
    write_fields(RECIPES[recipe.operation], recipe, message)
    message.dtype = DTYPES[recipe.dtype]
    message.profile = PROFILES[recipe.profile]
    if recipe.gpu is not None:
        message.gpu.sm_count = recipe.gpu.sm_count
        message.gpu.threads_per_sm = recipe.gpu.threads_per_sm
    if isinstance(recipe, RandomRecipe):
        if isinstance(recipe.seed, int):
            message.seed = recipe.seed
        else:
            message.seed_words.extend(recipe.seed)
        message.stream = recipe.stream
    if selection.axes or selection.indices is not None:
        _write_selection(selection, recipe.shape, message.selection)
    if device:
        message.device = device
    if state is not None:  # with no checksum, since the SDK checks a saved state as it loads it
        message.generator.version = STATE_VERSION
        message.generator.position = state


def _write_selection(selection: Selection, shape: tuple[int, ...], message: pb.Selection) -> None:
    if selection.indices is not None:
        message.indices.SetInParent()
        write_list(message.indices, "values", selection.indices)
        return
    for axis in _leading(selection.axes, shape):
        if axis is None:
            message.axes.add(new_axis=True)
        elif isinstance(axis, int):
            message.axes.add(index=axis)
        else:
            # A range's -1 is before the start, and a slice's is the last element.
            stop = None if axis.stop < 0 else axis.stop
            message.axes.add(slice=pb.Slice(start=axis.start, stop=stop, step=axis.step))


def _leading(axes: Sequence[Axis], shape: tuple[int, ...]) -> Sequence[Axis]:
    """Drops the trailing axes that are selected completely, since a request need not name them."""
    for length in reversed(shape):
        if axes[-1] != range(length):
            break
        axes = axes[:-1]
    return axes


def header(request: Request, device: str) -> pb.TensorHeader:
    """Returns the header of a request's result."""
    recipe = request.recipe
    return pb.TensorHeader(
        dtype=DTYPES[recipe.dtype],
        shape=request.selection.shape,
        seed=getattr(recipe, "short_seed", None),
        device=device,
        total_bytes=request.nbytes,
        inverse=getattr(recipe, "inverse", False),
        profile=PROFILES[recipe.profile],
        stream=getattr(recipe, "stream", None),
    )


def next_state(position: bytes) -> pb.GeneratorState:
    """Returns a generator's state for a response."""
    return pb.GeneratorState(version=STATE_VERSION, position=position, checksum=checksum(position))


def device(info: DeviceInfo) -> pb.Device:
    """Returns a row of the device list."""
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
