"""Writes and reads the JSON of recipes. A number that a reader with only doubles could change becomes a string."""

from __future__ import annotations

import collections
import dataclasses
import functools
import inspect
import json
import math
import re
from collections.abc import Mapping
from typing import Any

from tensorgen.values.errors import InvalidArgument, one_of
from tensorgen.values.numbers import Numbers
from tensorgen.values.schedules import Schedule

VERSION = 1
MOST_LENGTH = 64 * 2**20
"""The maximum length of a document, in bytes or characters."""

OMIT_DEFAULT = {"omit_default": True}
"""Marks a field that is left out when it has its default, so that releases without the field can read the JSON."""

_EXACT = 2**53
_INTEGER = re.compile(r"[-+]?[0-9]{1,400}")
_FLOAT = re.compile(r"[-+]?[0-9]{1,400}(\.[0-9]{1,400})?([eE][-+]?[0-9]{1,3})?")
_NOT_FINITE = re.compile(r"[-+]?(inf|infinity|nan)", re.IGNORECASE)
_NAMES = "dtype", "weights_dtype", "profile", "stream_name"


def plain(value: Any) -> Any:
    """Converts a recipe, or one of its fields, to JSON's types. It does not add the version or the operation."""
    if isinstance(value, Numbers):
        return value.array.tolist() if value.name == "weights" else plain(tuple(value.array.tolist()))
    if isinstance(value, Schedule):
        return {str(start): weights.tolist() for start, weights in value.items()}
    if dataclasses.is_dataclass(value):
        given = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {field.name: plain(each) for field, each in given if not _is_omitted(field, each)}
    if isinstance(value, tuple):
        return list(map(plain, value))
    if isinstance(value, str):
        return str(value)
    is_fragile = not abs(value) < _EXACT or (value == 0 and math.copysign(1, value) < 0)
    return repr(value) if is_fragile else value


def _is_omitted(field: dataclasses.Field[Any], value: object) -> bool:
    return value is None or (field.metadata == OMIT_DEFAULT and value == field.default)


def dumps(document: object) -> str:
    """Returns a document's JSON. Raises if it is too long for `loads`."""
    text = json.dumps(document)
    _check_length(text)
    return text


def loads(text: str | bytes) -> dict[str, Any]:
    """Parses a JSON object."""
    if not isinstance(text, (str, bytes, bytearray)):
        raise InvalidArgument.about("text", text, "a string or bytes of JSON")
    _check_length(text)
    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text, object_pairs_hook=_object)
    except InvalidArgument:
        raise
    except RecursionError:
        raise _too_deep("text") from None
    except UnicodeDecodeError as error:
        raise InvalidArgument(f"not UTF-8 at byte {error.start}: save it as UTF-8", field="text") from None
    except ValueError as error:
        raise InvalidArgument(f"not JSON: {error}", field="text") from None
    if not isinstance(document, dict):
        raise InvalidArgument.about("text", document, 'an object, such as {"op": "uniform", "shape": [2], "seed": 1}')
    return document


def _check_length(text: str | bytes | bytearray) -> None:
    if len(text) > MOST_LENGTH:
        raise InvalidArgument(f"the JSON is longer than the limit of {MOST_LENGTH // 2**20} MiB", field="text")


def _too_deep(field: str) -> InvalidArgument:
    return InvalidArgument(f"{field} is nested too deeply: a recipe holds one level of lists or objects", field=field)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        ((key, _),) = collections.Counter(key for key, _ in pairs).most_common(1)
        raise InvalidArgument.about("key", key, "each key once, and this one is repeated")
    return found


_signature_of = functools.cache(inspect.signature)


def build(kind: Any, given: Mapping[str, Any], parts: Mapping[str, type], within: str = "") -> Any:
    """Calls `kind` with a JSON object's entries as its arguments. `parts` has the class of each nested object."""
    parameters = _signature_of(kind).parameters
    keys = [*parameters, "stream_name"] if "stream" in parameters else list(parameters)
    for key in given:
        if key not in keys:
            raise InvalidArgument.about("key", within + key, one_of(within + name for name in keys))
    for name, parameter in parameters.items():
        if given.get(name) is None and (name == "seed" or parameter.default is parameter.empty):
            raise InvalidArgument(f"the key {within + name!r} is missing", field=within + name)
    types = {field.name: str(field.type) for field in dataclasses.fields(kind)}
    arguments = {}
    for key, value in given.items():
        if isinstance(value, dict) and key in parts:
            arguments[key] = build(parts[key], value, {}, f"{key}.")
        elif isinstance(value, dict) and Schedule.__name__ in types.get(key, ""):
            arguments[key] = {start: _scalars(f"{key}[{start[:30]}]", stage) for start, stage in value.items()}
        elif isinstance(value, bool) and types.get(key) == "bool":
            arguments[key] = value
        else:
            arguments[key] = _scalar(within + key, value) if within else _scalars(key, value)
    if (stream_name := arguments.pop("stream_name", None)) is not None:
        if not isinstance(stream_name, str) or "stream" in arguments:
            raise InvalidArgument.about("stream_name", stream_name, 'a string, and no "stream" beside it')
        arguments["stream"] = stream_name
    return kind(**arguments)


def _scalars(field: str, value: object) -> object:
    if isinstance(value, list):
        return [each if type(each) is float else _scalar(field, each) for each in value]
    return _scalar(field, value)


def _scalar(field: str, value: object) -> object:
    if isinstance(value, (list, dict)):
        raise _too_deep(field)
    if isinstance(value, bool) and field != "value":
        raise InvalidArgument.about(field, value, "no true or false here")
    if field == "value" and isinstance(value, str) and _NOT_FINITE.fullmatch(value):
        return float(value)
    if field == "stream" and isinstance(value, str) and _FLOAT.fullmatch(value) and float(value) % 1:
        raise InvalidArgument.about(field, value, 'a whole number; give a name that reads as a number as "stream_name"')
    if isinstance(value, str) and field not in _NAMES:
        value = int(value) if _INTEGER.fullmatch(value) else float(value) if _FLOAT.fullmatch(value) else value
    if field in ("seed", "stream") and isinstance(value, float) and abs(value) >= _EXACT:
        raise InvalidArgument.about(field, value, "all its digits, best in a string: this one may have been rounded")
    return value
