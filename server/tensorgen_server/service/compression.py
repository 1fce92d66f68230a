"""Inflates compressed requests in steps. gRPC would do it in one go on the event loop, before any limit was checked.

gRPC does not say which requests it has left compressed, but their first bytes do: gzip's are no valid tag, and
deflate's are the tag of field 15, which no request has.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable

from tensorgen.values.errors import InvalidArgument
from tensorgen.values.steps import Steps, finish, parts

_FIRST_BYTES = b"\x1f\x8b", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"
_EITHER_FORMAT = 32 + zlib.MAX_WBITS
_STEP_BYTES = 2**18
_TINY_BYTES = 4096


def is_compressed(raw: bytes | bytearray) -> bool:
    """Whether a request is in gzip or deflate."""
    return raw.startswith(_FIRST_BYTES)


def inflate(raw: bytes, admit: Callable[[int], None]) -> Steps[bytearray]:
    """The request. `admit` is told its size as that grows, and stops it by raising."""
    inflater, request = zlib.decompressobj(_EITHER_FORMAT), bytearray()
    try:
        for part in parts(len(raw)):
            rest, is_full = raw[part], True
            while (rest or is_full) and not inflater.eof:
                piece = inflater.decompress(rest, _STEP_BYTES)
                admit(len(request) + len(piece))
                request += piece
                rest, is_full = inflater.unconsumed_tail, len(piece) == _STEP_BYTES
                yield
            if inflater.eof and (inflater.unused_data or part.stop < len(raw)):
                raise zlib.error("bytes follow its end")
        if not inflater.eof:
            raise zlib.error("it is cut short")
    except zlib.error as error:
        raise InvalidArgument.about("request", raw[:16], f"valid gzip or deflate ({error})") from None
    return request


def tiny_request(raw: bytes) -> bytes:
    """The request of a method that needs only a few bytes."""
    _check_tiny(len(raw))
    return bytes(finish(inflate(raw, _check_tiny))) if is_compressed(raw) else raw


def _check_tiny(nbytes: int) -> None:
    if nbytes > _TINY_BYTES:
        raise InvalidArgument.about("request", f"{nbytes:,} bytes or more", f"at most {_TINY_BYTES:,}")
