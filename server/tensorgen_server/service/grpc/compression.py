"""Decompresses requests. gRPC's own decompression is off, since it runs before any limit is checked."""

from __future__ import annotations

import zlib

from tensorgen.values.errors import InvalidArgument

# gRPC does not say which messages are compressed. gzip starts with no valid tag, and deflate with the tag of field 15,
# which no request has.
_COMPRESSED_STARTS = b"\x1f\x8b", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"
_GZIP_OR_DEFLATE = 32 + zlib.MAX_WBITS

MAX_INFLATION = 1032
"""The highest ratio that the deflate format allows."""


def is_compressed(raw: bytes) -> bool:
    """Returns whether a request is in gzip or deflate."""
    return raw.startswith(_COMPRESSED_STARTS)


def inflate(raw: bytes, max_bytes: int) -> bytes:
    """Decompresses a request. The output is cut off after `max_bytes` + 1 bytes, for the caller to refuse."""
    inflater = zlib.decompressobj(_GZIP_OR_DEFLATE)
    try:
        request = inflater.decompress(raw, max_bytes + 1)
        if inflater.unused_data:
            raise zlib.error("bytes follow its end")
        if not inflater.eof and len(request) <= max_bytes:
            raise zlib.error("it is cut short")
    except zlib.error as error:
        raise InvalidArgument.about("request", raw[:16], f"valid gzip or deflate ({error})") from None
    return request
