"""Takes arguments as people hold them and returns exact Python numbers."""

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
Number: TypeAlias = int | float
ScalarLike: TypeAlias = SupportsFloat | SupportsIndex
ShapeLike: TypeAlias = ScalarLike | Sequence[ScalarLike] | Array
StreamLike: TypeAlias = ScalarLike | str

MAX_ELEMENTS = 2**63 - 1
MAX_RANK = 32

_FOR_EVER = 10**8  # seconds: over three years


def _unwrap(value: Any) -> Number | None:
    """The int or float that a scalar or one-element array holds exactly, if any."""
    if hasattr(value, "item"):
        if getattr(getattr(value, "dtype", None), "kind", "") in ("m", "M"):  # times unwrap to plain integers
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
    """A finite number. Integers stay integers."""
    number = value if type(value) is int or type(value) is float else _unwrap(value)
    if number is None or not abs(number) <= sys.float_info.max:
        raise InvalidArgument.about(field, value, "one finite integer or float")
    return number


def as_any_number(field: str, value: object) -> Number:
    """Returns a number that may also be infinite or NaN."""
    number = _unwrap(value)
    return number if isinstance(number, float) else as_number(field, value)


def as_seconds(field: str, value: object) -> float:
    """A time that is not negative, as a Python number that gRPC's and the system's clocks have room for."""
    number = as_number(field, value)
    if number < 0:
        raise InvalidArgument.about(field, value, "0 or more seconds")
    return min(number, _FOR_EVER)


def as_timeout(value: object) -> float | None:
    """Seconds above 0, or None."""
    if value is not None and as_number("timeout", value) <= 0:
        raise InvalidArgument.about("timeout", value, "more than 0 seconds, or None")
    return None if value is None else as_seconds("timeout", value)


def as_whole(field: str, value: object, least: int = 0, most: int = MAX_ELEMENTS) -> int:
    """A whole number in a range: 1e6 is one, 2.5 is not."""
    if type(value) is int and least <= value <= most:
        return value
    number = _unwrap(value)
    if number is None or not least <= number <= most or number != int(number):
        raise InvalidArgument.about(field, value, f"a whole number from {least} to {most}")
    return int(number)


def as_uint64(field: str, value: object) -> int:
    """64 bits; a negative number means its two's complement."""
    return as_whole(field, value, -(2**63), 2**64 - 1) % 2**64


def as_stream(value: object) -> int:
    """A stream's number, or a name, which stands for the number that docs/streams.md gives it."""
    if not isinstance(value, str):
        return as_uint64("stream", value)
    try:
        digest = hashlib.sha256(b"tensorgen/1/stream/" + value.encode()).digest()
    except UnicodeEncodeError:
        raise InvalidArgument.about("stream", value, "a number, or a name that UTF-8 can hold") from None
    return int.from_bytes(digest[:8], "little")


def as_flag(field: str, value: object) -> bool:
    """True or False, and not merely something that has a truth value."""
    if type(value) is bool:
        return value
    number = _unwrap(value)
    if number not in (0, 1):
        raise InvalidArgument.about(field, value, "True or False")
    return bool(number)


def is_sequence(value: object) -> TypeGuard[Sequence[Any]]:
    """Whether the value is a list of any kind, such as OmegaConf's, and not text."""
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)


def as_shape(value: Any) -> tuple[int, ...]:
    """A shape, from one length or a sequence or array of them."""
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
    """Whether the value is the infinity of that sign."""
    return _unwrap(value) == sign * np.inf
