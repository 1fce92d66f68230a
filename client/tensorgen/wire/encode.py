"""Values to messages. Requests are joined from the bytes of their fields."""

from __future__ import annotations

import functools
import struct
from collections.abc import Hashable, Sequence

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.dtypes import DType
from tensorgen.values.positions import checksum
from tensorgen.values.profiles import Gpu, Profile
from tensorgen.values.recipes import RandomRecipe, Recipe
from tensorgen.values.requests import STATE_VERSION, DeviceInfo, Request
from tensorgen.values.selection import Axis, Selection
from tensorgen.wire.recipes import CODECS, packed
from tensorgen.wire.schema import DTYPES, OPERATIONS, PROFILES, REQUESTS
from tensorgen.wire.writers import Writers

_METHODS = {method: Writers(kind) for method, kind in REQUESTS.items()}
_FETCH, _BATCH, _ITEM = _METHODS["Fetch"], _METHODS["Batch"], Writers(pb.BatchItem)
_SELECTION, _AXIS, _SLICE, _LIST = map(Writers, (pb.Selection, pb.AxisSelection, pb.Slice, pb.IndexList))
_GPU, _STATE = Writers(pb.Gpu), Writers(pb.GeneratorState)

_unseeded: dict[Hashable, bytes] = {}
"""The serialised recipes of earlier batches, by their family."""

_REMEMBERED, _LONGEST_REMEMBERED = 4096, 256


def stream_request(request: Request, unseeded: bytes = b"") -> bytes:
    """The message of its operation's method. `unseeded` is its recipe's part of that, if known."""
    recipe, selection, device, state = request
    fields = _METHODS[recipe.rpc]
    parts = [unseeded or _recipe(recipe)]
    if isinstance(recipe, RandomRecipe):
        parts += fields.seed(recipe.seed), fields.stream(recipe.stream)
    if selection.axes or selection.indices is not None:
        parts.append(fields.selection(_selection(selection, recipe.shape)))
    if device:
        parts.append(fields.device(device))
    if state is not None:
        parts.append(fields.generator(generator_state(state, has_checksum=False)))
    return b"".join(parts)


def generator_state(position: bytes, has_checksum: bool) -> bytes:
    """The GeneratorState. A request needs no checksum, since the SDK checks a saved state as it loads it."""
    state = _STATE.version(STATE_VERSION) + _STATE.position(position)
    return state + _STATE.checksum(checksum(position)) if has_checksum else state


def fetch_request(request: Request) -> bytes:
    """The FetchRequest."""
    return _FETCH.named[request.recipe.operation](stream_request(request))


def resumed(method: str, message: bytes, offset: int) -> bytes:
    """A streaming method's message, for the result from this offset on."""
    return message + _METHODS[method].offset(offset)


def _recipe(recipe: Recipe) -> bytes:
    """All but its seed and stream."""
    fields = _METHODS[recipe.rpc]
    own = CODECS[recipe.operation].write(fields, recipe)
    return b"".join(own) + _types(fields, recipe.dtype, recipe.profile, recipe.gpu)


@functools.lru_cache(maxsize=256)
def _types(fields: Writers, dtype: DType, profile: Profile, gpu: Gpu | None) -> bytes:
    card = b"" if gpu is None else fields.gpu(_GPU.sm_count(gpu.sm_count) + _GPU.threads_per_sm(gpu.threads_per_sm))
    return fields.dtype(dtype.code) + fields.profile(PROFILES[profile]) + card


def _selection(selection: Selection, shape: tuple[int, ...]) -> bytes:
    if selection.indices is None:
        return b"".join([_SELECTION.axes(_axis(axis)) for axis in _leading(selection.axes, shape)])
    return _SELECTION.indices(_LIST.values(packed(selection.indices)))


def _axis(axis: Axis) -> bytes:
    if axis is None:
        return _AXIS.new_axis(True)
    if isinstance(axis, int):
        return _AXIS.index(axis)
    # A range's -1 is before the start, and a slice's is the last element.
    stop = b"" if axis.stop < 0 else _SLICE.stop(axis.stop)
    return _AXIS.slice(_SLICE.start(axis.start) + stop + (b"" if axis.step == 1 else _SLICE.step(axis.step)))


def _leading(axes: Sequence[Axis], shape: tuple[int, ...]) -> Sequence[Axis]:
    """Without the last axes that are taken whole, which a request need not name."""
    for length in reversed(shape):
        if axes[-1] != range(length):
            break
        axes = axes[:-1]
    return axes


def batch_request(requests: Sequence[Request]) -> tuple[bytes, list[Request]]:
    """The message for whole tensors on one device, and the first request of each of its items.

    Neighbours that differ only in seed and stream share an item, which the server checks once.
    """
    items: list[tuple[Request, Hashable, list[RandomRecipe]]] = []
    last_family: Hashable = None
    for request in requests:
        recipe = request.recipe
        family = recipe.family()
        if not isinstance(recipe, RandomRecipe):
            items.append((request, family, []))
        elif family == last_family:
            items[-1][2].append(recipe)
        else:
            items.append((request, family, [recipe]))
        last_family = family
    return b"".join([_BATCH.items(_item(*item)) for item in items]), [request for request, _, _ in items]


def _remembered(family: Hashable, unseeded: bytes) -> bytes:
    if len(_unseeded) >= _REMEMBERED:
        _unseeded.clear()
    if len(unseeded) <= _LONGEST_REMEMBERED:
        _unseeded[family] = unseeded
    return unseeded


def _item(request: Request, family: Hashable, members: Sequence[RandomRecipe]) -> bytes:
    unseeded = _unseeded.get(family) or _remembered(family, _recipe(request.recipe))
    held = _ITEM.named[request.recipe.operation](stream_request(request, unseeded))
    if len(members) <= 1:
        return held
    seeds, streams = [member.seed for member in members], [member.stream for member in members]
    layout = f"<{len(members)}Q"
    return b"".join((held, _ITEM.seeds(struct.pack(layout, *seeds)), _ITEM.streams(struct.pack(layout, *streams))))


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
