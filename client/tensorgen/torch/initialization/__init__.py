"""Runs a model's own initialisation with tensorgen's numbers, on any sharding.

The model's rules never see its tensors. They write to stand-ins of the full shape, and each write is recorded as a
recipe for a block. Each rank then computes the part of each block that it holds. A write that no recipe describes is
run on the whole tensor, on the CPU, and the result is cut.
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

_M = TypeVar("_M", bound=torch.nn.Module)


def init_(
    model: _M,
    seed: ScalarLike = 0,
    device: torch.device | str | int | None = None,
    *,
    init_fn: Callable[[torch.nn.Module], object] | None = None,
    client: BaseClient | None = None,
) -> _M:
    """Initialises every parameter and buffer by the model's own rules, with the same result on any sharding.

    The rules are each module's `reset_parameters` or `_reset_parameters`, then `_init_weights`, then `init_fn`. Call
    it on every rank. torch's generator is not used.

    Args:
        model: The model. It may be on the meta device, sharded with DTensors, and wrapped.
        seed: The seed, which all ranks must share. Each parameter's name is its stream.
        device: Where a model on the meta device goes. Default: the device of its mesh, or else torch's default.
        init_fn: A further rule, which is called with each module, as by `model.apply`.
        client: The client that computes the values. Default: a `LocalClient`.

    Returns:
        The model.

    Raises:
        InvalidArgument: No rule wrote a parameter, or a buffer on the meta device. The message names it.
        Unsupported: A rule made a random call that has no tensorgen operation. The message names it.

    Example:
        >>> with torch.device("meta"):
        ...     model = torch.nn.TransformerEncoderLayer(64, 4)
        >>> init_(model, seed=0)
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
        stack.enter_context(torch.inference_mode(False))  # whose tensors could not be trained
        root = stack.enter_context(unwrapped(model))
        entries = entries_of(root)
        place = device_for(entries, device)
        destinations = {entry: Destination(entry, place) for entry in entries}
        contents = record(root, seed, source, destinations, init_fn)
        with torch.no_grad():
            for entry, destination in destinations.items():
                destination.complete(contents[entry])
    return model
