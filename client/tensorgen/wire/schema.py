"""The names and numbers that the contract gives to the SDK's values."""

from __future__ import annotations

from typing import Any

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.dtypes import DType
from tensorgen.values.profiles import Profile

SERVICE = "tensorgen.v1.TensorService"

_METHODS = pb.DESCRIPTOR.services_by_name["TensorService"].methods
REQUESTS: dict[str, Any] = {method.name: getattr(pb, method.input_type.name) for method in _METHODS}
"""The request message of each method."""
UNARY = ("Fetch", "ListDevices")
"""The methods that answer with one message."""

ONE_MESSAGE = "tensorgen-one-message", "1"
"""The metadata of a Batch whose result fits one message. That can then leave together with the status, as a Fetch's."""

LARGE_REQUEST, LARGE_REQUEST_BYTES = "tensorgen-large-request", 8 * 2**20
"""The metadata that announces a request of over so many bytes, so that a server can refuse it unread."""
ANNOUNCING_AGENT = "tensorgen-announces-large-requests"
"""In the user agent of a client that does so. Its other requests are then known not to be large."""

MOVING_AGENT, INSIST = "tensorgen-moves-on", "tensorgen-insist"
"""In the user agent of a client that a stopping server may send elsewhere; the metadata of a call that has tried."""

REPLICA = "tensorgen-replica"
"""In a server's trailers of an error, and its headers of a part: tells apart the replicas behind one name."""
UNTIL, AVOID = "tensorgen-until", "tensorgen-avoid"
"""The metadata of a call for one part of a result: the offset at which it may end, and the replicas to refuse it."""

DTYPES = {dtype: pb.Dtype.ValueType(dtype.code) for dtype in DType}
PROFILES = {profile: pb.Profile.Value(f"PROFILE_{profile.name}") for profile in Profile}
OPERATIONS = {name.removeprefix("OPERATION_").lower(): number for name, number in pb.Operation.items() if number}
