"""Finds the block of a DTensor that this rank holds, for a DTensor that is passed as `out`."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

from tensorgen.arrays.interop import note_write
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.errors import InvalidArgument, Unsupported
from tensorgen.values.requests import Request
from tensorgen.values.selection import select


def is_distributed(out: object) -> bool:
    """Returns whether the value is a DTensor, or a Parameter that is one."""
    kind = getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", None)  # torch 2.4 has the module without it
    return kind is not None and isinstance(out, kind)


def check_seeded(seed: object, out: object) -> None:
    """Raises if `out` is a DTensor and there is no seed, since each rank would draw a different one."""
    if seed is None and is_distributed(out):
        raise InvalidArgument.about("seed", None, "one that all ranks share, since out is a DTensor")


def local_part(request: Request, out: Any) -> tuple[Request, Any]:
    """Returns the request for this rank's shard of a DTensor, and the local tensor that holds the shard."""
    shape = request.recipe.shape
    if request.selection.axes or request.selection.indices is not None:
        raise InvalidArgument.about("select", "given", "None, since out is a DTensor, whose placements select")
    if tuple(out.shape) != shape:
        raise InvalidArgument.about("out.shape", tuple(out.shape), f"{shape}: give the whole tensor's shape")
    if any(placement.is_partial() for placement in out.placements):
        raise Unsupported.about("out.placements", out.placements, "Shard and Replicate: a Partial holds no values")
    local, block = out.detach().to_local(), local_block(out)
    if block is None:
        return request._replace(selection=select((0,))), local.new_empty(0)
    selection = select(shape, tuple(slice(taken.start, taken.stop) for taken in block))
    if selection.size == 0 == local.numel():  # torch does not always keep the shape of an empty shard
        return request._replace(selection=selection), local.new_empty(selection.shape)
    note_write(out)
    return request._replace(selection=selection), local


def local_block(tensor: Any) -> tuple[range, ...] | None:
    """Returns the range that this rank holds of each axis of a DTensor, or None if the rank is not in its mesh."""
    coordinate = tensor.device_mesh.get_coordinate()
    if coordinate is None:
        return None
    block = [range(length) for length in tensor.shape]
    for number in _cutting_order(tensor.placements, tensor.device_mesh.shape):
        axis = tensor.placements[number].dim
        each = ceil_div(len(block[axis]), tensor.device_mesh.shape[number])  # as torch.chunk cuts
        block[axis] = block[axis][coordinate[number] * each :][:each]
    local, shape = tensor.detach().to_local(), tuple(map(len, block))
    if tuple(local.shape) != shape and (local.numel() or all(shape)):
        raise Unsupported.about("out.to_local().shape", tuple(local.shape), f"{shape}, as torch.chunk cuts")
    return tuple(block)


def _cutting_order(placements: Sequence[Any], mesh: Sequence[int]) -> list[int]:
    """Returns the mesh dimensions that shard the tensor, in the order in which they split it.

    The order is left to right, unless a placement has a `split_factor`, as FSDP's has on top of tensor parallelism.
    That dimension comes after the later ones that split the same axis into `split_factor` parts.
    """
    order: list[int] = []
    for number in reversed([number for number, each in enumerate(placements) if not each.is_replicate()]):
        placement = placements[number]
        cuts = [mesh[later] if placements[later].dim == placement.dim else 1 for later in order]
        fitting = [at for at in range(len(cuts) + 1) if math.prod(cuts[:at]) == getattr(placement, "split_factor", 1)]
        if not fitting or not hasattr(placement, "dim"):
            raise Unsupported.about("out.placements", placements, "ones that give each rank a single block")
        order.insert(fitting[0], number)
    return order
