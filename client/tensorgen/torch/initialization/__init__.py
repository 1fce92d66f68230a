"""Runs a model's own initialisation with tensorgen's numbers, on any sharding.

The model's initialisation rules never see its real tensors. They write to stand-ins that have the full, unsharded
shape, and each write is recorded as a recipe for a block of the tensor. Each rank then computes its own part of each
block. If no recipe describes a write, the write runs on the complete tensor on the CPU, and each rank keeps its part.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TypeVar

import torch

from tensorgen.api.blocking import BaseClient
from tensorgen.torch.clients import client_or_local
from tensorgen.torch.initialization.destinations import Destination, device_for
from tensorgen.torch.initialization.rules import record
from tensorgen.torch.initialization.structure import entries_of, unwrapped
from tensorgen.values.arguments import ScalarLike, as_uint64
from tensorgen.values.errors import InvalidArgument

_ModuleT = TypeVar("_ModuleT", bound=torch.nn.Module)


def init_(
    model: _ModuleT,
    seed: ScalarLike = 0,
    device: torch.device | str | int | None = None,
    *,
    init_fn: Callable[[torch.nn.Module], object] | None = None,
    client: BaseClient | None = None,
) -> _ModuleT:
    """Initialises every parameter and buffer by the model's own rules, with the same result on any sharding.

    The rules are each module's `reset_parameters` or `_reset_parameters`, then `_init_weights`, then `init_fn`. Call
    this function on every rank. It does not use torch's random generator.

    Args:
        model: The model. It may be on the meta device, sharded with DTensors, and wrapped.
        seed: The seed, which all ranks must share. Each parameter's name is its stream.
        device: Where to allocate a model that is on the meta device. Default: the device of its mesh, or else
            that of its other parameters, or else torch's default device.
        init_fn: An additional rule. It is called with each module, as `model.apply` would call it.
        client: The client that computes the values. Default: a `LocalClient`.

    Returns:
        The same model, initialised in place.

    Raises:
        InvalidArgument: No rule wrote a parameter, or a buffer on the meta device. The message names it.
        Unsupported: A rule made a random call that has no tensorgen operation. The message names it.

    Example:
        >>> import torch
        >>> from tensorgen.torch import init_
        >>> with torch.device("meta"):
        ...     model = torch.nn.Linear(3, 2)
        >>> init_(model, seed=0).weight.detach()
        tensor([[-0.5594,  0.1032, -0.3667],
                [ 0.2957,  0.4880, -0.5751]])
    """
    if not isinstance(model, torch.nn.Module):
        raise InvalidArgument.about("model", type(model), "a torch.nn.Module")
    if init_fn is not None and not callable(init_fn):
        raise InvalidArgument.about("init_fn", init_fn, "a function that takes a module, or None")
    seed = as_uint64("seed", seed)
    with contextlib.ExitStack() as stack:
        source = client_or_local(client, device="cpu", threads=torch.get_num_threads())
        if client is None:
            stack.callback(source.close)
        stack.enter_context(torch.inference_mode(False))  # inference tensors could not be trained
        root = stack.enter_context(unwrapped(model))
        entries = entries_of(root)
        target_device = device_for(entries, device)
        destinations = {entry: Destination(entry, target_device) for entry in entries}
        contents = record(root, seed, source, destinations, init_fn)
        with torch.no_grad():
            for entry, destination in destinations.items():
                destination.complete(contents[entry])
    return model
