"""A tensor's serialised header. Serialised messages can be joined, so only the seed's part is made for each call."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.dtypes import DType
from tensorgen.wire.schema import DTYPES
from tensorgen_server.engine.items import Template
from tensorgen_server.interface import Device


def unseeded_header(template: Template, device: Device) -> bytes:
    """All but the seed."""
    recipe, selection, _, _ = template.request
    return _serialised(recipe.dtype, selection.shape, template.nbytes, device.name, getattr(recipe, "inverse", False))


@functools.lru_cache(maxsize=256)
def _serialised(dtype: DType, shape: tuple[int, ...], nbytes: int, device: str, inverse: bool) -> bytes:
    header = pb.TensorHeader(dtype=DTYPES[dtype], shape=shape, device=device, total_bytes=nbytes, inverse=inverse)
    return header.SerializeToString()


def with_seed(unseeded: bytes, seeds: Sequence[int]) -> bytes:
    """The header of an item that has these seeds, if any."""
    return unseeded + pb.TensorHeader(seed=seeds[0]).SerializeToString() if seeds else unseeded
