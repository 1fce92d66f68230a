"""The tensors of a model's checkpoint, under the names and in the layout that `save_pretrained` gives them.

Some models rename their parameters for saving, or split them: a mixture of experts holds all experts in one parameter,
and saves each alone. That conversion is run on the meta device, to learn where each saved tensor comes from.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from transformers.core_model_loading import revert_weight_conversion

from tensorgen.torch.initialization.blocks import Block, block_of_view, shape_of, whole_block
from tensorgen.torch.initialization.contents import Contents
from tensorgen.values.dtypes import as_dtype
from tensorgen.values.errors import about
from tensorgen_server.formats.contents import Hashed, Tensor, shown


class Layout(NamedTuple):
    """A checkpoint's tensors, and the function that computes each one that has no recipe."""

    tensors: dict[str, Tensor | Hashed]
    makers: dict[str, Callable[[], torch.Tensor]]


def _tensors_in(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _tensors_in(each)


class _Sources(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Tracks which source tensors each result depends on, and keeps results as views where possible."""

    def __init__(self, tensors: Mapping[str, torch.Tensor]) -> None:
        super().__init__()
        self.names = {tensor.untyped_storage(): {name} for name, tensor in tensors.items()}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.contiguous:
            return args[0]
        result = (torch.Tensor.reshape if func is torch.Tensor.view else func)(*args, **(kwargs or {}))
        inputs = list(_tensors_in([args, list((kwargs or {}).values())]))
        names = set().union(*(self.names.get(each.untyped_storage(), ()) for each in inputs))
        for each in _tensors_in(args[0] if func is torch.Tensor.__setitem__ else result):
            self.names.setdefault(each.untyped_storage(), set()).update(names)
        return result


def layout_of(model: Any, contents: Mapping[str, Contents]) -> Layout:
    """Returns the layout, given the contents of each key of the model's state."""
    sources = {name: torch.empty(each.shape, dtype=each.dtype, device="meta") for name, each in contents.items()}
    owners = {tensor.untyped_storage(): contents[name] for name, tensor in sources.items()}
    with _Sources(sources) as tracked:
        saved = revert_weight_conversion(model, dict(sources))
    groups = {name: {name} for name in sources}  # of sources that are converted together
    for names in tracked.names.values():
        group = set().union(*(groups[name] for name in names))
        groups |= dict.fromkeys(group, group)

    @functools.lru_cache(maxsize=1)
    def converted(names: frozenset[str]) -> Any:
        converted.cache_clear()
        computed = {name: contents[name].computed(whole_block(contents[name].shape)) for name in names}
        return revert_weight_conversion(model, computed)

    layout = Layout({}, {})
    for key, tensor in saved.items():
        owner = owners.get(tensor.untyped_storage())
        block = None if owner is None else block_of_view(tensor, owner.shape)
        if owner is not None and block is not None:
            if described := _described(owner, block, tuple(tensor.shape)):
                layout.tensors[key] = described
                continue
            layout.makers[key] = functools.partial(owner.computed, block)
        else:
            group = set().union(*(groups[name] for name in tracked.names[tensor.untyped_storage()]))
            layout.makers[key] = functools.partial(lambda key, names: converted(names).pop(key), key, frozenset(group))
        with about(shown(key)):
            layout.tensors[key] = Hashed(as_dtype(tensor.dtype), tuple(tensor.shape))
    return layout


def _described(owner: Contents, block: Block, shape: tuple[int, ...]) -> Tensor | None:
    """Returns a block of a tensor as a recipe and a selection with this shape, or None if that is impossible."""
    if owner.recipe is None:
        return None
    if block == whole_block(owner.shape) and shape == owner.shape:
        return Tensor(owner.recipe)
    dropped = len(block) - len(shape)  # as the leading axes of one expert are
    if shape_of(block) != (1,) * dropped + shape:
        return None
    parts = (part.start if axis < dropped else slice(part.start, part.stop) for axis, part in enumerate(block))
    return Tensor(owner.recipe, tuple(parts))
