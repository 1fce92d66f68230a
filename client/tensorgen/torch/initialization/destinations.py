"""Writes this rank's part of a tensor's contents to the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from tensorgen.arrays.interop import note_write
from tensorgen.arrays.shards import is_distributed, local_block
from tensorgen.torch.initialization.blocks import Block, slices_within, whole_block
from tensorgen.torch.initialization.contents import Contents
from tensorgen.torch.initialization.structure import Entry
from tensorgen.values.errors import InvalidArgument, Unsupported
from tensorgen.values.locks import cached_property


def device_for(entries: Sequence[Entry], device: Any) -> torch.device | None:
    """Returns the device for a model's meta tensors, or None if it has none."""
    tensors = [entry.tensor for entry in entries]
    if device is None:
        meshes = (each.device_mesh.device_type for each in tensors if is_distributed(each))
        others = (each.tensor.device for each in entries if each.is_parameter and not each.tensor.is_meta)
        default = torch.get_default_device()
        device = next(meshes, None) or next(others, "cpu" if default.type == "meta" else default)
    try:
        found = torch.empty(0, device=device).device
    except (RuntimeError, TypeError, AssertionError) as error:  # the last from a torch without CUDA
        raise InvalidArgument.about("device", device, f"one that torch can use ({error})") from None
    if found.type == "meta":
        raise InvalidArgument.about("device", device, "one that has memory")
    return found if any(each.is_meta for each in tensors) else None


class Destination:
    """Holds the model's tensors for one entry, and is the `Store` of its contents.

    There is more than one tensor only if tied weights have become separate objects.
    """

    def __init__(self, entry: Entry, device: torch.device | None) -> None:
        self._entry = entry
        self._device = device
        self._old = list({id(place.tensor): place.tensor for place in entry.places}.values())
        if any(each.is_partial() for tensor in self._old for each in getattr(tensor, "placements", ())):
            raise Unsupported(f"{entry.name} has a Partial placement, which holds no values", field="model")

    @cached_property
    def _tensors(self) -> list[torch.Tensor]:
        """The tensors to write, which are new where the old ones are on the meta device."""
        return [torch.empty_like(each, device=self._device) if each.is_meta else each for each in self._old]

    def save(self, whole: torch.Tensor) -> None:
        for tensor in self._tensors:
            _copy_part(whole, tensor)

    def load(self) -> torch.Tensor:
        tensor = self._tensors[0].detach()
        whole = torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
        if not is_distributed(tensor):
            return whole.copy_(tensor)
        if tensor.device_mesh.get_coordinate() is None:
            return whole
        return whole.copy_(tensor.to(tensor.device_mesh.device_type).full_tensor())  # it may be offloaded

    def complete(self, contents: Contents) -> None:
        """Writes the remaining patches to the tensors, and installs any new tensors in the model."""
        for tensor in self._tensors:
            if is_distributed(tensor) and tensor.device_mesh.get_coordinate() is None:
                continue
            block = _block_of(tensor)
            if block is None:
                _copy_part(contents.computed(whole_block(contents.shape)), tensor)
            else:
                contents.write_patches(_local(tensor), block)
        for old, new in zip(self._old, self._tensors, strict=True):
            if not self._entry.is_parameter and self._device is not None and not is_distributed(new):
                new = new.to(self._device)
            if new is not old:
                self._replace(old, new)

    def _replace(self, old: torch.Tensor, new: torch.Tensor) -> None:
        if isinstance(old, torch.nn.Parameter):
            new = torch.nn.Parameter(new, old.requires_grad)
        vars(new).update(vars(old))
        try:
            torch.utils.swap_tensors(old, new)  # an optimizer that holds the old object keeps working
        except RuntimeError:  # something has a weak reference to it, as an LSTM has
            for module, attribute, tensor in self._entry.places:
                if tensor is old:
                    setattr(module, attribute, new)


def _local(tensor: torch.Tensor) -> torch.Tensor:
    note_write(tensor)
    return tensor.detach().to_local() if is_distributed(tensor) else tensor.detach()


def _block_of(tensor: torch.Tensor) -> Block | None:
    """Returns the block that this rank holds, or None if it holds several, or is outside the mesh."""
    if not is_distributed(tensor):
        return whole_block(tensor.shape)
    try:
        return local_block(tensor)
    except Unsupported:
        return None


def _copy_part(whole: torch.Tensor, tensor: torch.Tensor) -> None:
    block = _block_of(tensor)
    if block is None:
        cut = torch.distributed.tensor.distribute_tensor(
            whole, tensor.device_mesh, tensor.placements, src_data_rank=None
        )
        _local(tensor).copy_(cut.to_local())
    elif all(block):
        _local(tensor).copy_(whole[slices_within(block, whole_block(whole.shape))])
