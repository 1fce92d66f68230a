"""Shares arrays with torch and JAX without a copy. Neither library is imported until it is needed."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType, as_dtype
from tensorgen.values.errors import InvalidArgument, one_of


def is_torch(value: object) -> bool:
    """Returns whether the value is a torch tensor."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def dtype_for(out: Any, dtype: object) -> object:
    """Returns `dtype` if it is given, and otherwise the dtype of `out` if that is a torch tensor."""
    return out.dtype if dtype is None and is_torch(out) else dtype


def note_write(out: object) -> None:
    """Tells autograd that a tensor is about to change, so that a backward pass that needs its old values raises."""
    if is_torch(out):
        sys.modules["torch"].autograd.graph.increment_version(out)


def to_torch(array: Array) -> Any:
    """Converts a result to a torch tensor without a copy. Unlike `torch.from_numpy`, it also takes bfloat16.

    Args:
        array: A NumPy array.

    Returns:
        A CPU tensor that shares the array's memory.

    Example:
        >>> tensorgen.to_torch(client.linspace(0, 1, 3, dtype="bfloat16"))
        tensor([0.0000, 0.5000, 1.0000], dtype=torch.bfloat16)
    """
    import torch

    try:
        return torch.from_numpy(array)  # try first, since `torch.compile` cannot trace a test of the dtype
    except TypeError:
        if array.dtype.name != "bfloat16":
            raise
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)  # torch does not know ml_dtypes


def check_has_memory(tensor: Any) -> None:
    """Raises unless each element of a torch tensor is in memory, where its address and strides say."""
    if tensor.layout != sys.modules["torch"].strided or tensor.is_nested or tensor.is_neg():
        raise InvalidArgument.about("out", tensor.type(), "a dense CPU tensor or GPU tensor, with plain strides")
    if not tensor.numel():
        return
    last = tensor.storage_offset() + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    try:
        storage = tensor.untyped_storage()
        is_held = storage.device == tensor.device and storage.nbytes() >= (last + 1) * tensor.element_size()
        is_held = is_held and storage.data_ptr() != 0
    except RuntimeError:  # a wrapper has no storage to show
        is_held = False
    if not is_held:
        expected = "a tensor with memory of its own: this one's storage was freed, or it is a fake tensor or a wrapper"
        raise InvalidArgument.about("out", type(tensor), expected)


def from_torch(tensor: Any) -> Array:
    """Returns a NumPy array that shares a CPU tensor's memory.

    `Tensor.numpy` is not used, since it forbids resizing the storage afterwards, and FSDP frees storage that way.
    """
    if not tensor.is_cpu:
        raise InvalidArgument.about("out.device", str(tensor.device), "cpu")
    check_has_memory(tensor)
    try:
        dtype = as_dtype(tensor.dtype).dtype
    except InvalidArgument:
        raise InvalidArgument.about("out.dtype", str(tensor.dtype), one_of(DType)) from None
    if not tensor.numel():  # an empty tensor has no address
        return np.empty(tuple(tensor.shape), dtype)
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), False),
        "typestr": f"<u{dtype.itemsize}",
        "shape": tuple(tensor.shape),
        "strides": tuple(step * dtype.itemsize for step in tensor.stride()),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor)).view(dtype)


def to_jax(array: Array) -> Any:
    """Converts a result to a JAX array without a copy.

    JAX assumes that its arrays never change, so do not write to `array` afterwards.

    Args:
        array: A NumPy array that a client returned.

    Returns:
        A JAX array on the CPU that shares the array's memory.

    Raises:
        InvalidArgument: The dtype has 64 bits and `jax_enable_x64` is off, so JAX would narrow it.

    Example:
        >>> tensorgen.to_jax(client.linspace(0, 1, 3))
        Array([0. , 0.5, 1. ], dtype=float32)
    """
    import jax

    if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
        raise InvalidArgument.about("dtype", str(array.dtype), "a 32-bit one, or jax_enable_x64: JAX would narrow it")
    return jax.device_put(array, jax.devices("cpu")[0], may_alias=True)
