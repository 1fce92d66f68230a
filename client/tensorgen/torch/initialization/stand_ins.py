"""The tensor that a rule sees instead of a real parameter or buffer."""

from __future__ import annotations

from typing import Any

import torch

from tensorgen.torch.initialization.blocks import Block, block_of_view
from tensorgen.torch.initialization.contents import Contents
from tensorgen.values.errors import Unsupported


class StandIn(torch.Tensor):  # type: ignore[misc]
    """A CPU tensor without memory, which stands for a parameter or buffer, or for a view of one."""

    contents: Contents
    twin: torch.Tensor
    """The same view of a contiguous tensor on the meta device."""
    is_read_only: bool
    """Whether writes to this stand-in are ignored."""

    def __new__(cls, contents: Contents, twin: torch.Tensor, is_read_only: bool = False) -> StandIn:
        geometry = {"strides": twin.stride(), "storage_offset": twin.storage_offset()}
        self: StandIn = torch.Tensor._make_wrapper_subclass(cls, twin.shape, dtype=twin.dtype, device="cpu", **geometry)
        self.contents = contents
        self.twin = twin
        self.is_read_only = is_read_only
        return self

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise Unsupported("a rule kept a reference to a parameter, which cannot be used outside init_ or its thread")

    def __repr__(self) -> str:
        return f"StandIn({self.contents.name!r}, shape={tuple(self.shape)})"

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "data":
            self.assign(value)
        else:
            super().__setattr__(name, value)

    def assign(self, value: torch.Tensor) -> None:
        """Copies the values of a tensor that a rule assigns over this one."""
        if value.shape != self.shape:
            raise Unsupported(f"a rule replaces {self.contents.name} with a tensor of shape {tuple(value.shape)}")
        self.copy_(value)

    @property
    def block(self) -> Block | None:
        """The block of the complete tensor that this view covers, or None if the view is not a block."""
        return block_of_view(self.twin, self.contents.shape) if self.dtype == self.contents.dtype else None

    def view_of(self, whole: torch.Tensor) -> torch.Tensor:
        """Returns the same view of a real tensor."""
        geometry = self.twin.storage_offset(), self.twin.shape, self.twin.stride()
        return torch.empty(0, dtype=self.dtype, device="cpu").set_(whole.untyped_storage(), *geometry)


def stand_in_for(tensor: torch.Tensor, contents: Contents, is_read_only: bool = False) -> StandIn:
    """Returns a stand-in for a complete parameter or buffer."""
    stand_in = StandIn(contents, torch.empty(contents.shape, dtype=contents.dtype, device="meta"), is_read_only)
    # Rules read the attributes that constructors set on parameters. `_is_hf_initialized` would make them skip this one.
    marks = {name: value for name, value in vars(tensor).items() if name != "_is_hf_initialized"}
    stand_in.__dict__.update(marks | stand_in.__dict__, _is_param=isinstance(tensor, torch.nn.Parameter))
    stand_in.requires_grad = tensor.requires_grad
    return stand_in
