"""The SDK of tensorgen: tensors as pure functions of their recipes."""

import os

# gRPC reads this once, when it is imported. Without it, a client is useless in forked DataLoader workers.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "1")

from tensorgen.api.blocking import BaseClient
from tensorgen.api.generator import AsyncGenerator, Generator
from tensorgen.api.lazy import LazyTensor
from tensorgen.api.sampler import Sampler
from tensorgen.api.streams import AsyncStream, Stream
from tensorgen.arrays.interop import to_jax, to_torch
from tensorgen.remote.async_client import AsyncClient
from tensorgen.remote.client import Client
from tensorgen.remote.options import Retry, Tls
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import (
    DeadlineExceeded,
    InvalidArgument,
    ProtocolError,
    ResourceExhausted,
    TensorgenError,
    Unauthenticated,
    Unavailable,
    Unsupported,
)
from tensorgen.values.jax_keys import JaxKey
from tensorgen.values.profiles import Gpu, Profile
from tensorgen.values.recipes import (
    Bernoulli,
    Beta,
    Choice,
    Diagonal,
    Exponential,
    Full,
    Gamma,
    Gumbel,
    Laplace,
    Linspace,
    Mixture,
    Normal,
    Poisson,
    Randperm,
    Recipe,
    ShardShuffle,
    Uniform,
    from_json,
)
from tensorgen.values.requests import DeviceInfo, Header

__version__ = "0.2.0"

__all__ = [
    "AsyncClient",
    "AsyncGenerator",
    "AsyncStream",
    "BaseClient",
    "Bernoulli",
    "Beta",
    "Choice",
    "Client",
    "DType",
    "DeadlineExceeded",
    "DeviceInfo",
    "Diagonal",
    "Exponential",
    "Full",
    "Gamma",
    "Generator",
    "Gpu",
    "Gumbel",
    "Header",
    "InvalidArgument",
    "JaxKey",
    "Laplace",
    "LazyTensor",
    "Linspace",
    "Mixture",
    "Normal",
    "Poisson",
    "Profile",
    "ProtocolError",
    "Randperm",
    "Recipe",
    "ResourceExhausted",
    "Retry",
    "Sampler",
    "ShardShuffle",
    "Stream",
    "TensorgenError",
    "Tls",
    "Unauthenticated",
    "Unavailable",
    "Uniform",
    "Unsupported",
    "from_json",
    "to_jax",
    "to_torch",
]
