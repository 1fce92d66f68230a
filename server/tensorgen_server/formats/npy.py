"""The header of a .npy file."""

from __future__ import annotations

import io

import numpy as np

from tensorgen import InvalidArgument
from tensorgen_server.formats.contents import Tensor


def preamble(tensor: Tensor) -> bytes:
    """Returns the bytes that precede the tensor's data."""
    if tensor.recipe.dtype == "bfloat16":
        raise InvalidArgument.about("dtype", "bfloat16", "one that .npy has; write .safetensors or raw bytes instead")
    header = io.BytesIO()
    fields = {"descr": tensor.recipe.dtype.dtype.str, "fortran_order": False, "shape": tensor.request.selection.shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()
