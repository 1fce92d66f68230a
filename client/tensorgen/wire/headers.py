"""A tensor's serialised header. Serialised messages can be joined, so only the seed's part is made for each call."""

from __future__ import annotations

import functools

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.dtypes import DType
from tensorgen.values.requests import Request
from tensorgen.wire.writers import Writers

_HEADER = Writers(pb.TensorHeader)


def header_of(request: Request, seed: int | None, device: str) -> bytes:
    """That of the request's result with this seed, which is None for a linspace. The seed comes last."""
    recipe, selection, _, _ = request
    unseeded = _unseeded(recipe.dtype, selection.shape, selection.size, device, getattr(recipe, "inverse", False))
    return unseeded if seed is None else unseeded + _HEADER.seed(seed)


@functools.lru_cache(maxsize=1024)
def _unseeded(dtype: DType, shape: tuple[int, ...], size: int, device: str, inverse: bool) -> bytes:
    return _kind(dtype, device, inverse) + _HEADER.shape(shape) + _HEADER.total_bytes(size * dtype.itemsize)


@functools.lru_cache(maxsize=256)
def _kind(dtype: DType, device: str, inverse: bool) -> bytes:
    return _HEADER.dtype(dtype.code) + _HEADER.device(device) + _HEADER.inverse(inverse)
