"""The names and numbers that the contract gives to the SDK's values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument, one_of
from tensorgen.values.profiles import Profile

_T = TypeVar("_T")

SERVICE = "tensorgen.v1.TensorService"

_METHODS = pb.DESCRIPTOR.services_by_name["TensorService"].methods
REQUESTS: dict[str, Any] = {method.name: getattr(pb, method.input_type.name) for method in _METHODS}
"""The request message of each method."""
UNARY = ("Fetch", "ListDevices")
"""The methods that respond with one message."""
ANY_OPERATION = ("Fetch", "Generate")
"""The methods that take a FetchRequest."""

SDK_AGENT = "tensorgen-moves-on"
"""Marks the SDK in the user agent. A busy or stopping server refuses its calls at once, so that it tries another."""
INSIST = "tensorgen-insist"
"""The metadata key of a call that has already tried the other replicas. A stopping server then serves it."""
MAX_WAIT = "tensorgen-max-wait-ms"
"""The metadata key that says how long a call may wait for a slot."""
STOPPING = "stopping"
"""The `field` of the error with which a stopping server refuses a call."""

REPLICA = "tensorgen-replica"
"""The key of a replica's name, in its headers and error trailers. It tells apart the replicas behind one target."""
AVOID = "tensorgen-avoid"
"""The metadata key that lists the replicas that should refuse a call."""
UNTIL = "tensorgen-until"
"""The metadata key of a call for one part of a result. Its value is the offset at which the call may end."""

DTYPES = {dtype: pb.Dtype.ValueType(dtype.code) for dtype in DType}
DTYPES_BY_CODE = {0: None} | {dtype.code: dtype for dtype in DType}
PROFILES = {profile: pb.Profile.Value(f"PROFILE_{profile.name}") for profile in Profile}
OPERATIONS = {name.removeprefix("OPERATION_").lower(): number for name, number in pb.Operation.items() if number}


def read_enum(field: str, number: int, table: Mapping[Any, _T]) -> _T:
    """Returns the value that a number in an enum field stands for."""
    if number not in table:
        raise InvalidArgument.about(field, number, one_of(f"{key} ({value})" for key, value in table.items() if key))
    return table[number]
