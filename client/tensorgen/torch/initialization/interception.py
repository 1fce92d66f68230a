"""Puts stand-ins in a model, and routes everything that a rule does with them to the recorder."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from unittest import mock

import torch
from torch.nn.modules.module import register_module_buffer_registration_hook as on_new_buffer
from torch.nn.modules.module import register_module_parameter_registration_hook as on_new_parameter

from tensorgen.api.blocking import BaseClient
from tensorgen.torch.initialization.contents import Contents
from tensorgen.torch.initialization.recorder import Recorder
from tensorgen.torch.initialization.stand_ins import StandIn, stand_in_for
from tensorgen.torch.initialization.structure import Entry
from tensorgen.values.errors import Unsupported

_one_at_a_time = threading.RLock()
"""Serialises recording, which changes process-wide settings."""


@contextlib.contextmanager
def recording(contents: Mapping[Entry, Contents], seed: int, client: BaseClient) -> Iterator[Recorder]:
    """Records what is written to these tensors inside the `with` block."""
    with _one_at_a_time, contextlib.ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # sums and factorisations depend on the thread count, which torchrun changes
        stand_ins = {entry: stand_in_for(entry.tensor, each) for entry, each in contents.items()}
        recorder = Recorder(seed, client, {id(p.tensor): each for e, each in stand_ins.items() for p in e.places})
        stack.enter_context(_replacing(stand_ins))
        with _truncating(recorder), recorder:
            yield recorder
        recorder.close()


@contextlib.contextmanager
def constructing_on_meta(kept: Collection[tuple[str, str]]) -> Iterator[None]:
    """Moves each new parameter to the meta device, unless `kept` has its (module class name, name)."""
    thread = threading.get_ident()

    def move(module: torch.nn.Module, name: str, value: torch.Tensor) -> torch.Tensor | None:
        if threading.get_ident() != thread or value.is_meta or (type(module).__name__, name) in kept:
            return None
        return torch.nn.Parameter(value.to("meta"), value.requires_grad)

    with on_new_parameter(move):
        yield


@contextlib.contextmanager
def _replacing(stand_ins: Mapping[Entry, StandIn]) -> Iterator[None]:
    """Replaces the modules' tensors with stand-ins. If a rule assigns to one, the value is copied into it."""
    by_place = {(id(p.module), p.attribute): each for entry, each in stand_ins.items() for p in entry.places}

    def keep(module: torch.nn.Module, name: str, value: torch.Tensor | None) -> torch.Tensor | None:
        stand_in = by_place.get((id(module), name))
        if stand_in is None or value is None or value is stand_in or getattr(value, "is_read_only", False):
            return None
        if isinstance(value, StandIn) and value.contents is not stand_in.contents:
            raise Unsupported(f"a rule ties {stand_in.contents.name} to {value.contents.name}: tie them before init_")
        stand_in.assign(value)
        stand_in.requires_grad = value.requires_grad
        return stand_in

    with contextlib.ExitStack() as stack:
        for entry, stand_in in stand_ins.items():
            for module, attribute, tensor in entry.places:
                stack.callback(setattr, module, attribute, tensor)
                setattr(module, attribute, stand_in)
        with on_new_parameter(keep), on_new_buffer(keep):
            yield
    for entry, stand_in in stand_ins.items():
        if stand_in.requires_grad != entry.tensor.requires_grad:
            entry.tensor.requires_grad_(stand_in.requires_grad)


def _truncating(recorder: Recorder) -> contextlib.AbstractContextManager[object]:
    """Records `trunc_normal_` as a single draw.

    torch has no hook for that function, and each version builds it from different operators. Those would need the
    complete tensor on every rank. The public function is often imported by name, so this patches the private function
    that it calls.
    """
    original = torch.nn.init._no_grad_trunc_normal_
    thread = threading.get_ident()

    def draw(tensor: torch.Tensor, mean: float, std: float, a: float, b: float, generator: Any = None) -> torch.Tensor:
        if threading.get_ident() != thread:
            return original(tensor, mean, std, a, b, generator)
        with mock.patch.object(recorder, "bounds", (a, b)):
            return tensor.normal_(mean, std)

    return mock.patch.object(torch.nn.init, "_no_grad_trunc_normal_", draw)
