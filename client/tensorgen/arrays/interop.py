"""Hands arrays to torch and JAX without a copy. Neither is imported until it is asked for."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument


def is_torch(value: object) -> bool:
    """Whether the value is a torch tensor."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def dtype_for(out: Any, dtype: object) -> object:
    """The dtype that was asked for, or else that of a torch tensor which is to be filled."""
    return out.dtype if dtype is None and is_torch(out) else dtype


def note_write(out: object) -> None:
    """Tells autograd that a tensor is about to change, so that a backward pass which needs its old values raises."""
    if is_torch(out):
        sys.modules["torch"].autograd.graph.increment_version(out)


def to_torch(array: Array) -> Any:
    """A torch tensor that shares the array's memory, in any dtype."""
    import torch

    if array.dtype.name == "bfloat16":  # torch does not know ml_dtypes, so the bits cross as integers
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def from_torch(tensor: Any) -> Array:
    """A NumPy array that shares a CPU tensor's memory."""
    import torch

    data = tensor.detach()
    try:
        is_bfloat16 = data.dtype == torch.bfloat16
        array: Array = data.view(torch.int16).numpy().view(DType.BFLOAT16.dtype) if is_bfloat16 else data.numpy()
    except (TypeError, RuntimeError) as error:
        raise InvalidArgument.about("out", data.type(), f"a dense CPU tensor ({error})") from None
    return array


def to_jax(array: Array) -> Any:
    """A JAX array on the CPU that shares a result's memory. JAX takes it as constant: do not write to it after."""
    import jax

    if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
        raise InvalidArgument.about("dtype", str(array.dtype), "a 32-bit one, or jax_enable_x64: JAX would narrow it")
    return jax.device_put(array, jax.devices("cpu")[0], may_alias=True)
