"""Converts the many forms that arguments take into exact Python numbers."""

from __future__ import annotations

import hashlib
import itertools
import math
import numbers
import sys
from collections.abc import Sequence
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from tensorgen.values.errors import InvalidArgument

Array: TypeAlias = NDArray[Any]
"""A NumPy array of any dtype."""
Number: TypeAlias = int | float
ScalarLike: TypeAlias = SupportsFloat | SupportsIndex
"""A Python or NumPy number, or an array with one element. Where an integer is needed, `1e6` is accepted."""
ShapeLike: TypeAlias = ScalarLike | Sequence[ScalarLike] | Array
"""One length, or a sequence or array of up to 32 lengths."""
StreamLike: TypeAlias = ScalarLike | str
"""A 64-bit integer, or a name that stands for one. The string `"7"` is a name."""

MAX_ELEMENTS = 2**63 - 1
MAX_RANK = 32

_MAX_SECONDS = 10**8  # over three years


def _unwrap(value: Any) -> Number | None:
    """Returns the exact int or float in a scalar or a one-element array, or None if it has none."""
    if hasattr(value, "item"):
        if getattr(getattr(value, "dtype", None), "kind", "") in ("m", "M"):  # `item` would turn a time into an integer
            return None
        try:
            value = value.item()
        except (TypeError, ValueError, RuntimeError):
            return None
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, float) or (isinstance(value, np.longdouble) and float(value) == value):
        return float(value)
    return None


def as_number(field: str, value: object) -> Number:
    """Returns a finite number. An integer stays an integer."""
    number = value if type(value) is int or type(value) is float else _unwrap(value)
    if number is None or not abs(number) <= sys.float_info.max:
        raise InvalidArgument.about(field, value, "one finite integer or float")
    return number


def as_any_number(field: str, value: object) -> Number:
    """Returns a number that may also be infinite or NaN."""
    number = _unwrap(value)
    return number if isinstance(number, float) else as_number(field, value)


def as_seconds(field: str, value: object) -> float:
    """Returns a non-negative duration, capped so that the clocks of gRPC and the system do not overflow."""
    number = as_number(field, value)
    if number < 0:
        raise InvalidArgument.about(field, value, "0 or more seconds")
    return min(number, _MAX_SECONDS)


def as_timeout(value: object) -> float | None:
    """Returns a positive number of seconds, or None."""
    if value is not None and as_number("timeout", value) <= 0:
        raise InvalidArgument.about("timeout", value, "more than 0 seconds, or None")
    return None if value is None else as_seconds("timeout", value)


def as_whole(field: str, value: object, least: int = 0, most: int = MAX_ELEMENTS) -> int:
    """Returns an integer from `least` to `most`. It accepts 1e6, and refuses 2.5."""
    if type(value) is int and least <= value <= most:
        return value
    number = _unwrap(value)
    if number is None or not least <= number <= most or number != int(number):
        raise InvalidArgument.about(field, value, f"a whole number from {least} to {most}")
    return int(number)


def as_uint64(field: str, value: object) -> int:
    """Returns an unsigned 64-bit integer. A negative number means its two's complement."""
    return as_whole(field, value, -(2**63), 2**64 - 1) % 2**64


def as_stream(value: object) -> int:
    """Returns a stream's number. A name is hashed to a number as docs/streams.md defines."""
    if not isinstance(value, str):
        return as_uint64("stream", value)
    try:
        digest = hashlib.sha256(b"tensorgen/1/stream/" + value.encode()).digest()
    except UnicodeEncodeError:
        raise InvalidArgument.about("stream", value, "a number, or a name that UTF-8 can hold") from None
    return int.from_bytes(digest[:8], "little")


def as_flag(field: str, value: object) -> bool:
    """Returns a bool for True, False, 1 or 0. It refuses other values, even if they have a truth value."""
    if type(value) is bool:
        return value
    number = _unwrap(value)
    if number not in (0, 1):
        raise InvalidArgument.about(field, value, "True or False")
    return bool(number)


def is_sequence(value: object) -> TypeGuard[Sequence[Any]]:
    """Returns whether the value is a sequence of any kind, such as OmegaConf's list, other than text."""
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)


def as_shape(value: Any) -> tuple[int, ...]:
    """Returns a shape, from one length or from a sequence or array of lengths."""
    if type(value) is int and 0 <= value <= MAX_ELEMENTS:
        return (value,)
    if type(value) in (tuple, list) and len(value) <= MAX_RANK:
        size = 1
        for length in value:
            if type(length) is not int or not 0 < (size := size * length) <= MAX_ELEMENTS:
                break
        else:
            return tuple(value)
    lengths = value.tolist() if hasattr(value, "tolist") else value
    if not is_sequence(lengths):
        lengths = (lengths,)
    lengths = list(itertools.islice(lengths, MAX_RANK + 1))  # a range may be too long for len()
    if len(lengths) > MAX_RANK:
        raise InvalidArgument.about("shape", value, f"at most {MAX_RANK} axes")
    try:
        shape = tuple([as_whole("shape", length) for length in lengths])
    except InvalidArgument:
        raise InvalidArgument.about("shape", value, f"whole numbers from 0 to {MAX_ELEMENTS}") from None
    if math.prod(shape) > MAX_ELEMENTS:
        raise InvalidArgument.about("shape", value, f"at most {MAX_ELEMENTS} elements in all")
    return shape


def is_infinity(value: object, sign: int) -> bool:
    """Returns whether the value is the infinity with this sign."""
    return _unwrap(value) == sign * np.inf
