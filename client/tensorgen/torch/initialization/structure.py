"""Lists a model's parameters and buffers, under the names that they have without wrappers."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from tensorgen.values.errors import InvalidArgument, Unsupported

_WRAPPED_NAMES = "_checkpoint_wrapped_module", "_orig_mod"
_PARALLEL_WRAPPERS = torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel


class Place(NamedTuple):
    """An attribute of a module, and the tensor that it holds."""

    module: torch.nn.Module
    attribute: str
    tensor: torch.Tensor


@dataclass(eq=False)
class Entry:
    """A parameter or buffer. A tied one is an attribute of several modules, and the first of those owns it."""

    name: str
    places: list[Place] = field(default_factory=list)

    @property
    def tensor(self) -> torch.Tensor:
        return self.places[0].tensor

    @property
    def is_parameter(self) -> bool:
        return isinstance(self.tensor, torch.nn.Parameter)


def is_transformers_model(module: torch.nn.Module) -> bool:
    """Returns whether the module is a `transformers.PreTrainedModel`."""
    return isinstance(module, getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", ()))


def _without_wrappers(module: torch.nn.Module) -> torch.nn.Module:
    children = dict(module.named_children())
    if "_fsdp_wrapped_module" in children:
        raise Unsupported.about("model", type(module), "one that is sharded with fully_shard, and not flattened")
    for name in ("module",) if isinstance(module, _PARALLEL_WRAPPERS) else _WRAPPED_NAMES:
        if name in children:
            return _without_wrappers(children[name])
    return module


@contextlib.contextmanager
def unwrapped(model: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """Removes the wrappers from a model inside the `with` block, since rules look at names and types."""
    with contextlib.ExitStack() as stack:
        sharded = getattr(sys.modules.get("torch.distributed.fsdp"), "FSDPModule", ())
        for module in model.modules():
            if isinstance(module, sharded):
                module.reshard()  # after a forward pass, a module may hold gathered copies of its parameters
        root = _without_wrappers(model)
        for path, module in list(root.named_modules(remove_duplicate=False))[::-1]:
            if (inner := _without_wrappers(module)) is not module:
                parent_path, _, name = path.rpartition(".")
                parent = root.get_submodule(parent_path)
                stack.callback(parent.register_module, name, parent.get_submodule(name))
                parent.register_module(name, inner)
        yield root


def _declared_ties(model: Any) -> Mapping[str, str]:
    """Returns the source of each weight that the config ties, even if `to_empty` or sharding has untied it."""
    if hasattr(model, "all_tied_weights_keys"):
        return dict(model.all_tied_weights_keys)
    if not model.config.tie_word_embeddings or model.get_output_embeddings() is None:  # in transformers 4
        return {}
    names = {module: f"{path}.weight" for path, module in model.named_modules()}
    return {names[model.get_output_embeddings()]: names[model.get_input_embeddings()]}


def entries_of(root: torch.nn.Module) -> list[Entry]:
    """Returns each parameter and buffer once."""
    places: dict[str, Place] = {}
    sources: dict[str, str] = {}
    for path, module in root.named_modules(remove_duplicate=False):
        prefix = f"{path}." if path else ""
        for members in (module.named_parameters, module.named_buffers):
            for attribute, tensor in members(recurse=False, remove_duplicate=False):
                if torch.nn.parameter.is_lazy(tensor):
                    raise InvalidArgument(f"{prefix}{attribute} has no shape yet: run the model once", field="model")
                if hasattr(tensor, "ds_shape"):
                    raise Unsupported(f"{prefix}{attribute} is flattened by DeepSpeed: call init_ first", field="model")
                places[prefix + attribute] = Place(module, attribute, tensor)
        if is_transformers_model(module):
            sources |= {prefix + name: prefix + source for name, source in _declared_ties(module).items()}
    entries: dict[int, Entry] = {}
    for name in sorted(places, key=sources.__contains__):
        place = places[name]
        source = places.get(sources.get(name, name), place)
        owner = source.tensor if source.tensor.shape == place.tensor.shape else place.tensor
        entry = entries.get(id(place.tensor)) or entries.setdefault(id(owner), Entry(name))
        entry.places.append(place)
    return list(entries.values())
