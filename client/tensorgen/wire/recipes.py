"""Copies a recipe's own fields to and from the fields with the same names in its request message."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from tensorgen.values.arguments import MAX_RANK, Array, Number
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument, ResourceExhausted
from tensorgen.values.numbers import Numbers
from tensorgen.values.recipes import Diagonal
from tensorgen.values.recipes.parameters import REQUIRED, parameters_of
from tensorgen.values.schedules import Schedule, from_flat
from tensorgen.wire.frames import field_start
from tensorgen.wire.schema import DTYPES_BY_CODE, read_enum

Lists: TypeAlias = Mapping[str, Numbers]
"""The long lists that a server took out of a request before it parsed the rest, by field."""

_DECIMAL = re.compile(r"[-+]?[0-9]{1,309}")
_MAX_LIST_BYTES = 2**31 - 2**21  # protobuf takes no message of 2 GiB


def optional(message: Any, field: str, default: Any = None) -> Any:
    """Returns a field's value, or `default` if the field is absent."""
    return getattr(message, field) if message.HasField(field) else default


def write_list(message: Any, field: str, values: Array) -> None:
    """Sets a repeated field of 8-byte numbers. Parsing their bytes is a hundred times quicker than `extend`."""
    if values.nbytes > _MAX_LIST_BYTES:
        problem = f"a request cannot hold {values.size:,} numbers, whatever --max-request-bytes is: use a LocalClient"
        raise ResourceExhausted(problem, field="max_request_bytes")
    number = message.DESCRIPTOR.fields_by_name[field].number
    message.MergeFromString(field_start(number, values.nbytes) + values.tobytes())


def _read_scalar(message: Any, field: str, _: Lists) -> object:
    is_absent = message.DESCRIPTOR.fields_by_name[field].has_presence and not message.HasField(field)
    return None if is_absent else getattr(message, field)


def _write_number(message: Any, field: str, value: Number) -> None:
    if isinstance(value, int) and abs(value) > 2**53:
        setattr(message, f"{field}_integer", str(value))
    else:
        setattr(message, field, value)


def _read_number(message: Any, field: str, _: Lists) -> Number | None:
    which = message.WhichOneof(f"{field}_kind")
    if which is None:
        return None
    value: float | str = getattr(message, which)
    if isinstance(value, float):
        return value
    if not _DECIMAL.fullmatch(value):
        raise InvalidArgument.about(which, value, "a decimal integer")
    return int(value)


def _write_shape(message: Any, field: str, shape: tuple[int, ...]) -> None:
    getattr(message, field).extend(shape)


def _read_shape(message: Any, field: str, _: Lists) -> object:
    return getattr(message, field)[: MAX_RANK + 1]


def _write_numbers(message: Any, field: str, numbers: Numbers) -> None:
    write_list(message, field, numbers.array)


def _read_numbers(message: Any, field: str, cut_out: Lists) -> object:
    return cut_out[field] if field in cut_out else getattr(message, field)[:]


def _write_numbers_or_count(message: Any, field: str, weights: Numbers | int) -> None:
    if isinstance(weights, int):
        message.n = weights
    else:
        _write_numbers(message, field, weights)


def _read_numbers_or_count(message: Any, field: str, cut_out: Lists) -> object:
    weights = _read_numbers(message, field, cut_out)
    if message.HasField("n") and weights:
        raise InvalidArgument.about("n", message.n, "none beside weights")
    return optional(message, "n", weights)


def _write_schedule(message: Any, field: str, weights: Numbers | Schedule) -> None:
    if isinstance(weights, Schedule):
        message.starts.extend(weights.starts)
        weights = weights.weights
    _write_numbers(message, field, weights)


def _read_schedule(message: Any, field: str, cut_out: Lists) -> object:
    weights = _read_numbers(message, field, cut_out)
    return from_flat(message.starts[:], weights) if message.starts else weights


def _write_dtype(message: Any, field: str, dtype: DType) -> None:
    setattr(message, field, dtype.code)


def _read_dtype(message: Any, field: str, _: Lists) -> DType | None:
    return read_enum(field, getattr(message, field), DTYPES_BY_CODE)


def _write_diagonal(message: Any, field: str, diagonal: Diagonal) -> None:
    getattr(message, field).SetInParent()
    write_fields(Diagonal, diagonal, getattr(message, field))


def _read_diagonal(message: Any, field: str, _: Lists) -> Diagonal | None:
    return Diagonal(**read_fields(Diagonal, getattr(message, field), {})) if message.HasField(field) else None


class _Codec(NamedTuple):
    write: Callable[[Any, str, Any], None]
    read: Callable[[Any, str, Lists], object]
    """Returns None for an absent field."""


_CODECS = {
    "bool": _Codec(setattr, _read_scalar),
    "int": _Codec(setattr, _read_scalar),
    "float": _Codec(setattr, _read_scalar),
    "Number": _Codec(_write_number, _read_number),
    "tuple[int, ...]": _Codec(_write_shape, _read_shape),
    "Numbers": _Codec(_write_numbers, _read_numbers),
    "Numbers | int": _Codec(_write_numbers_or_count, _read_numbers_or_count),
    "Numbers | Schedule": _Codec(_write_schedule, _read_schedule),
    "DType": _Codec(_write_dtype, _read_dtype),
    "Diagonal": _Codec(_write_diagonal, _read_diagonal),
}
"""The codec for each annotation that a recipe's field can have."""


@functools.cache
def _fields_of(kind: Any) -> list[tuple[str, object, _Codec]]:
    return [(name, default, _CODECS[annotation]) for name, annotation, default in parameters_of(kind)]


def write_fields(kind: type, value: Any, message: Any) -> None:
    """Sets a message's fields from a recipe's. Defaults are left out, since an older server may lack the field."""
    for name, default, codec in _fields_of(kind):
        field = getattr(value, name)
        if default is REQUIRED or field != default:
            codec.write(message, name, field)


def read_fields(kind: type, message: Any, cut_out: Lists) -> dict[str, Any]:
    """Returns the recipe-specific arguments in a message. A required number that is absent reads as 0."""
    arguments = {}
    for name, default, codec in _fields_of(kind):
        value = codec.read(message, name, cut_out)
        if value is not None or default is REQUIRED:
            arguments[name] = 0 if value is None else value
    return arguments
