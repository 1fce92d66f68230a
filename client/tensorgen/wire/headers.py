"""A tensor's serialised header. Serialised messages can be joined, so only the seed's part is made for each call."""

from __future__ import annotations

import functools

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.dtypes import DType
from tensorgen.values.requests import Request
from tensorgen.wire.frames import varint
from tensorgen.wire.schema import DTYPES

_SEED = varint(pb.TensorHeader.SEED_FIELD_NUMBER << 3)


def header_of(request: Request, seed: int | None, device: str) -> bytes:
    """That of the request's result with this seed, which is None for a linspace. The seed comes last."""
    recipe, selection, _, _ = request
    unseeded = _unseeded(recipe.dtype, selection.shape, selection.size, device, getattr(recipe, "inverse", False))
    return unseeded if seed is None else unseeded + _SEED + varint(seed)


@functools.lru_cache(maxsize=2048)
def _unseeded(dtype: DType, shape: tuple[int, ...], size: int, device: str, inverse: bool) -> bytes:
    nbytes = size * dtype.itemsize
    header = pb.TensorHeader(dtype=DTYPES[dtype], shape=shape, device=device, total_bytes=nbytes, inverse=inverse)
    return header.SerializeToString()
