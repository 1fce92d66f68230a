"""The layouts of a generator's position, which the server reads and a live generator is turned into."""

from __future__ import annotations

import struct
import zlib

WINDOW_BYTES = 2496
"""A twister's last words, oldest first and untempered."""

SPARE_NORMAL = struct.Struct("<d")
"""After the window, if the last pair of normal values has one left."""

PCG_STATE = struct.Struct("<16s?I")
"""PCG64's state, whether half a draw is saved, and that half."""

PCG_INCREMENT_BYTES = 16
"""After those, if the increment is not the seed's."""


def checksum(data: bytes) -> int:
    """CRC-32, which every language has."""
    return zlib.crc32(data)
