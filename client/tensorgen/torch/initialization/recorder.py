"""Turns the operators that a rule calls into the contents of the model's tensors."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode  # the import that torch's guide to extending it gives

from tensorgen.api.blocking import BaseClient
from tensorgen.torch.initialization.blocks import shape_of, whole_block
from tensorgen.torch.initialization.contents import Contents, Patch, fill
from tensorgen.torch.initialization.draws import Draw, draw_of, output_of
from tensorgen.torch.initialization.stand_ins import StandIn
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import Unsupported, about
from tensorgen.values.recipes import Full

_FULL_DTYPES = {getattr(torch, dtype, None) for dtype in DType}


def _mapped(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)([_mapped(function, each) for each in value])
    if isinstance(value, dict):
        return {key: _mapped(function, each) for key, each in value.items()}
    return function(value) if isinstance(value, torch.Tensor) else value


def _stand_ins_in(value: Any) -> Iterator[StandIn]:
    for each in value if isinstance(value, list | tuple) else [value]:
        if isinstance(each, StandIn):
            yield each


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    """Intercepts every random operator, and every operator on a stand-in."""

    def __init__(self, seed: int, client: BaseClient, stand_ins: Mapping[int, StandIn]) -> None:
        """Takes `stand_ins` keyed by the `id` of each real tensor, since a rule may still refer to one of those."""
        super().__init__()
        self.module_name = ""
        self.bounds: tuple[float | None, float | None] = None, None
        """The truncation bounds of the normal that is being drawn."""
        self._seed = seed
        self._client = client
        self._stand_ins = stand_ins
        self._open: set[Contents] = set()
        self._temporaries: collections.Counter[str] = collections.Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = _mapped(lambda tensor: self._stand_ins.get(id(tensor), tensor), (args, kwargs or {}))
        parameters = func._schema.arguments
        given = {each.name: value for each, value in zip(parameters, args, strict=False)} | kwargs
        operator = func.overloadpacket.__name__
        outputs = (given.get(each.name) for each in parameters if each.alias_info and each.alias_info.is_write)
        written = [each for output in outputs for each in _stand_ins_in(output)]
        if written and all(each.is_read_only for each in written):
            return written[0]
        if torch.Tag.nondeterministic_seeded in func.tags:
            return self._random(operator, given)
        used = [each for value in given.values() for each in _stand_ins_in(value)]
        if not used:
            return func(*args, **kwargs)
        first = used[0]
        if func.is_view:
            views = func(first.twin, *args[1:], **kwargs)
            return _mapped(lambda twin: StandIn(first.contents, twin, first.is_read_only), views)
        if operator.endswith("_like") or operator.startswith("new_"):  # these read no values
            return func(torch.empty_like(first.twin, device="cpu"), *args[1:], **kwargs)
        if written and operator == "set_" and len(args) == 2:  # as a parametrization assigns
            return self._copy(first, args[1])
        if torch.Tag.inplace_view in func.tags:
            raise Unsupported(f"a rule calls {operator} on {first.contents.name}, and may only change its values")
        if written and operator in ("zero_", "fill_", "copy_"):
            return self._copy(first, args[1] if args[1:] else 0)
        views = self._opened(used, written)
        args, kwargs = _mapped(lambda each: views.get(id(each), each), (args, kwargs))
        result = func(*args, **kwargs)
        originals = {id(views[id(each)]): each for each in used}
        return _mapped(lambda each: originals.get(id(each), each), result)

    def close(self) -> None:
        """Saves the tensors that are still held in memory."""
        self._opened([], [])

    def _opened(self, used: list[StandIn], written: list[StandIn]) -> dict[int, torch.Tensor]:
        """Returns a real view for the `id` of each used stand-in, and releases every other tensor in memory."""
        needed = {each.contents for each in used}
        for contents in sorted(self._open - needed, key=lambda each: each.name):
            contents.close()
        self._open = needed
        edited = {each.contents for each in written}
        return {id(each): each.view_of(each.contents.open(each.contents in edited)) for each in used}

    def _copy(self, target: StandIn, source: Any) -> StandIn:
        contents = target.contents
        block = target.block
        sources = list(_stand_ins_in(source))
        if block == whole_block(contents.shape) and all(each.contents is not contents for each in sources):
            contents.clear()
        is_constant = not isinstance(source, torch.Tensor) or (not sources and source.numel() == 1)
        if is_constant and block is not None and target.dtype in _FULL_DTYPES:
            number = source.item() if isinstance(source, torch.Tensor) else source
            value = torch.empty((), dtype=target.dtype, device="cpu").fill_(number)  # rounded as torch does
            contents.add(Patch(block, Full(shape_of(block), value.item(), dtype=target.dtype)))
        else:
            views = self._opened([target, *sources], [target])
            views[id(target)][...] = views.get(id(source), source)
        return target

    def _random(self, operator: str, given: Mapping[str, Any]) -> torch.Tensor:
        target = given.get("out", given.get("self") if operator.endswith("_") else None)
        subject = target.contents.name if isinstance(target, StandIn) else self.module_name or "the model"
        with about(subject, "model"):
            draw = draw_of(operator, given, *self.bounds)
            out = output_of(operator, given)
            if isinstance(out, StandIn):
                self._draw_into(out, draw)
            elif not out.is_meta:
                self._temporaries[self.module_name] += 1
                stream = f"{self.module_name}/{self._temporaries[self.module_name]}"
                fill(self._client, draw(out.shape, dtype=out.dtype, seed=self._seed, stream=stream), out)
        return out

    def _draw_into(self, target: StandIn, draw: Draw) -> None:
        contents = target.contents
        block = target.block
        if block == whole_block(contents.shape):
            contents.clear()
        shape = target.shape if block is None else shape_of(block)
        recipe = draw(shape, dtype=target.dtype, seed=self._seed, stream=contents.next_stream())
        if block is None:
            fill(self._client, recipe, self._opened([target], [target])[id(target)])
        else:
            contents.add(Patch(block, recipe))
