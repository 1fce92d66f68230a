"""The names and numbers that the contract gives to the SDK's values."""

from __future__ import annotations

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.dtypes import DType
from tensorgen.values.profiles import Profile

SERVICE = "tensorgen.v1.TensorService"

DTYPES = {dtype: pb.Dtype.Value(f"DTYPE_{dtype.name}") for dtype in DType}
PROFILES = {profile: pb.Profile.Value(f"PROFILE_{profile.name}") for profile in Profile}
OPERATIONS = {name.removeprefix("OPERATION_").lower(): number for name, number in pb.Operation.items() if number}
