"""A tensor's serialised header. Serialised messages can be joined, so only the seed's part is made for each call."""

from __future__ import annotations

import functools

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.dtypes import DType
from tensorgen.values.requests import Request
from tensorgen.wire.writers import DELIMITED, VARINT, Writers, varint, varints

_HEADER = Writers(pb.TensorHeader)

# Both ends write these for a new shape, which takes half as long again through `_HEADER`.
_SHAPE = varint(pb.TensorHeader.SHAPE_FIELD_NUMBER << 3 | DELIMITED)
_TOTAL_BYTES = varint(pb.TensorHeader.TOTAL_BYTES_FIELD_NUMBER << 3 | VARINT)
_SEED = varint(pb.TensorHeader.SEED_FIELD_NUMBER << 3 | VARINT)


def header_of(request: Request, seed: int | None, device: str) -> bytes:
    """That of the request's result with this seed."""
    recipe, selection, _, _ = request
    unseeded = _remembered(recipe.dtype, selection.shape, selection.size, device, getattr(recipe, "inverse", False))
    return with_seed(unseeded, seed)


def unseeded_header(request: Request, device: str) -> bytes:
    """For a caller that keeps it, and so would only be slowed by a cache here."""
    recipe, selection, _, _ = request
    return _unseeded(recipe.dtype, selection.shape, selection.size, device, getattr(recipe, "inverse", False))


def with_seed(unseeded: bytes, seed: int | None) -> bytes:
    """The seed comes last. A linspace's is None."""
    return unseeded if seed is None else unseeded + _SEED + varint(seed)


def _unseeded(dtype: DType, shape: tuple[int, ...], size: int, device: str, inverse: bool) -> bytes:
    lengths, nbytes = varints(shape), varint(size * dtype.itemsize)
    return b"".join((_kind(dtype, device, inverse), _SHAPE, varint(len(lengths)), lengths, _TOTAL_BYTES, nbytes))


_remembered = functools.lru_cache(maxsize=1024)(_unseeded)


@functools.lru_cache(maxsize=256)
def _kind(dtype: DType, device: str, inverse: bool) -> bytes:
    return _HEADER.dtype(dtype.code) + _HEADER.device(device) + _HEADER.inverse(inverse)
