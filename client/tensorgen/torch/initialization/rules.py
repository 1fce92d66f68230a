"""Finds a model's rules, and runs them on stand-ins in the order in which its constructors would.

A rule is a function that initialises a module: `reset_parameters`, `_init_weights` or the caller's `init_fn`.
"""

from __future__ import annotations

import collections
import contextlib
import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.nn.utils import parametrize

from tensorgen.api.blocking import BaseClient
from tensorgen.torch.initialization.contents import Contents, Store
from tensorgen.torch.initialization.interception import constructing_on_meta, recording
from tensorgen.torch.initialization.recorder import Recorder
from tensorgen.torch.initialization.stand_ins import stand_in_for
from tensorgen.torch.initialization.structure import Entry, Place, is_transformers_model
from tensorgen.values.errors import InvalidArgument, Unsupported

_SHOWN_NAMES = 8
_DONE = "_is_hf_initialized"
"""The attribute that transformers sets on an initialised module, so that an enclosing model's rule skips it."""


def record(
    root: torch.nn.Module,
    seed: int,
    client: BaseClient,
    stores: Mapping[Entry, Store],
    init_fn: Callable[[torch.nn.Module], object] | None = None,
) -> dict[Entry, Contents]:
    """Runs the rules of a model that has no wrappers, and returns the complete contents of each of its tensors."""
    contents = {entry: Contents(entry, client, store) for entry, store in stores.items()}
    with recording(contents, seed, client) as recorder:
        runner = _Runner(root, recorder, contents)
        runner.run_own_rules()
        runner.run_constructors()
        if init_fn is not None:
            runner.apply(init_fn)
    with torch.no_grad():
        missing = [each.name for each in contents.values() if not each.is_complete()]
    if missing:
        others = f" and {len(missing) - _SHOWN_NAMES} more" if len(missing) > _SHOWN_NAMES else ""
        raise InvalidArgument(
            f"no rule gives every element a value in {', '.join(missing[:_SHOWN_NAMES])}{others}: "
            "give the module a reset_parameters method, or pass init_fn",
            field="model",
        )
    return contents


def _children_first(module: torch.nn.Module, seen: set[int] | None = None) -> Iterator[torch.nn.Module]:
    """Yields each module whose `id` is not in `seen`, and adds it."""
    seen = set() if seen is None else seen
    if id(module) not in seen:
        seen.add(id(module))
        for child in module.children():
            yield from _children_first(child, seen)
        yield module


def _method(module: torch.nn.Module, name: str, arguments: int) -> Any:
    """Returns the method if it takes this many arguments, unless a wrapper forwards it from another module."""
    try:
        method = getattr(module, name)
        inspect.signature(method).bind(*[None] * arguments)
    except (AttributeError, TypeError):
        return None
    owner = getattr(method, "__self__", module)
    return None if isinstance(owner, torch.nn.Module) and owner is not module else method


def _other_generators() -> dict[str, object]:
    _, key, position, *cached = np.random.get_state()
    return {"Python's random": random.getstate(), "numpy.random": (bytes(key), position, cached)}  # type: ignore[arg-type]


class _Runner:
    """Runs the rules, one module at a time."""

    def __init__(self, root: torch.nn.Module, recorder: Recorder, contents: Mapping[Entry, Contents]) -> None:
        self._root = root
        self._recorder = recorder
        self._contents = contents
        self._names = {id(module): name for name, module in root.named_modules()}
        self._generators = _other_generators()
        self._borrowed: dict[int, list[tuple[Place, Contents]]] = collections.defaultdict(list)
        """The places of tied tensors, other than their owners', by the `id` of the module."""
        self._writes_by_borrowers: collections.Counter[Contents] = collections.Counter()
        for entry, each in contents.items():
            for place in entry.places:
                if place.module is not entry.places[0].module:
                    self._borrowed[id(place.module)].append((place, each))

    def run_own_rules(self) -> None:
        """Resets each module, and applies its `_init_weights` to all its submodules."""
        with _unmarked(self._root):
            for module in _children_first(self._root):
                if reset := _method(module, "reset_parameters", 0) or _method(module, "_reset_parameters", 0):
                    self._run_for(module, reset)
                if is_transformers_model(module):
                    self._run_transformers(module)
                elif rule := _method(module, "_init_weights", 1):
                    for part in _children_first(module):
                        self._run_for(part, rule, part)
                elif (rule := _method(module, "_init_weights", 0)) and not _is_library(rule):
                    self._run_for(module, rule)

    def apply(self, rule: Callable[[torch.nn.Module], object]) -> None:
        """Calls a rule with each module, as `Module.apply` does on a model whose weights are tied."""
        for module in _children_first(self._root):
            with _assigning_parametrized(module):
                self._run(module, rule, module)

    def run_constructors(self) -> None:
        """Copies the tensors that a transformers model's rules did not write from a new model of its config."""
        for path, model in self._root.named_modules():
            if is_transformers_model(model) and _method(model, "__init__", 1):
                prefix = f"{path}." if path else ""
                unwritten = {
                    entry.name.removeprefix(prefix): entry.places[0]
                    for entry, each in self._contents.items()
                    if not each.writes and entry.name.startswith(prefix)
                    if not entry.is_parameter or _is_library(model.__init__)  # a user's constructor may leave it empty
                }
                if unwritten:
                    self._run(model, _copy_from_new_model, model, unwritten)

    def _run_transformers(self, model: torch.nn.Module) -> None:
        modules = list(_children_first(model))
        with self._untied(modules):
            for module in modules:
                if not vars(module).get(_DONE):
                    self._run(module, model._init_weights, module)
                    setattr(module, _DONE, True)

    def _run_for(self, module: torch.nn.Module, rule: Any, *arguments: object) -> None:
        with self._untied([module]), _assigning_parametrized(module):
            self._run(module, rule, *arguments)

    def _run(self, module: torch.nn.Module, rule: Any, *arguments: object) -> None:
        name = self._recorder.module_name = self._names.get(id(module), "")
        rule(*arguments)
        for generator, state in _other_generators().items():
            if state != self._generators[generator]:
                raise Unsupported(f"{name or 'the model'}: tensorgen cannot take over a draw from {generator}")

    @contextlib.contextmanager
    def _untied(self, modules: list[torch.nn.Module]) -> Iterator[None]:
        """Ignores writes to the tied tensors that these modules borrow, since a constructor ties weights last.

        An output layer thus does not overwrite an embedding's padding row. A tensor that only borrowers have written
        so far stays writable, since its owner may have no rule.
        """
        lent = []
        with contextlib.ExitStack() as stack:
            for module in modules:
                for (_, attribute, tensor), contents in self._borrowed.get(id(module), ()):
                    if contents.writes == self._writes_by_borrowers[contents]:
                        lent.append(contents)
                    else:
                        stack.callback(setattr, module, attribute, getattr(module, attribute))
                        setattr(module, attribute, stand_in_for(tensor, contents, is_read_only=True))
            yield
        for contents in lent:
            self._writes_by_borrowers[contents] = contents.writes


def _is_library(method: Any) -> bool:
    return str(getattr(method, "__module__", "")).startswith("transformers.")


@contextlib.contextmanager
def _unmarked(root: torch.nn.Module) -> Iterator[None]:
    marked = [module for module in root.modules() if vars(module).pop(_DONE, False)]
    try:
        yield
    finally:
        for module in marked:
            setattr(module, _DONE, True)


def _copy_from_new_model(model: torch.nn.Module, places: Mapping[str, Place]) -> None:
    kept = {(kind.__name__, place.attribute) for place in places.values() for kind in type(place.module).__mro__}
    with constructing_on_meta(kept):
        new = type(model)(model.config)
    tensors = dict([*new.named_parameters(remove_duplicate=False), *new.named_buffers(remove_duplicate=False)])
    for name, (module, attribute, tensor) in places.items():
        if name in tensors and tensors[name].shape == tensor.shape and not tensors[name].is_meta:
            getattr(module, attribute).copy_(tensors[name])


@contextlib.contextmanager
def _assigning_parametrized(module: torch.nn.Module) -> Iterator[None]:
    """Preserves writes to a tensor that is recomputed on each read, such as a weight under `weight_norm`."""
    if not parametrize.is_parametrized(module):
        yield
        return
    with parametrize.cached(), contextlib.ExitStack() as stack:
        for each in module.parametrizations.modules():  # in training, `spectral_norm` would iterate on unwritten values
            stack.callback(setattr, each, "training", each.training)
            each.training = False
        tensors = {name: getattr(module, name) for name in module.parametrizations}
        before = {name: tensor.clone() for name, tensor in tensors.items()}
        yield
    for name, tensor in tensors.items():
        if not torch.allclose(tensor, before[name], rtol=0, atol=0, equal_nan=True):
            setattr(module, name, tensor)
