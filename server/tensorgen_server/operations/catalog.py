"""The table of native operations."""

from tensorgen_server.operations.bernoulli import BERNOULLI
from tensorgen_server.operations.beta import BETA
from tensorgen_server.operations.choice import CHOICE
from tensorgen_server.operations.exponential import EXPONENTIAL
from tensorgen_server.operations.full import FULL
from tensorgen_server.operations.gamma import GAMMA
from tensorgen_server.operations.gumbel import GUMBEL
from tensorgen_server.operations.laplace import LAPLACE
from tensorgen_server.operations.linspace import LINSPACE
from tensorgen_server.operations.mixture import MIXTURE
from tensorgen_server.operations.normal import NORMAL
from tensorgen_server.operations.poisson import POISSON
from tensorgen_server.operations.randperm import RANDPERM
from tensorgen_server.operations.shard_shuffle import SHARD_SHUFFLE
from tensorgen_server.operations.uniform import UNIFORM

OPERATIONS = {
    each.name: each
    for each in (
        LINSPACE,
        UNIFORM,
        RANDPERM,
        NORMAL,
        BERNOULLI,
        CHOICE,
        MIXTURE,
        SHARD_SHUFFLE,
        FULL,
        EXPONENTIAL,
        GUMBEL,
        LAPLACE,
        GAMMA,
        BETA,
        POISSON,
    )
}

DEVICE_OPERATIONS = [each for each in OPERATIONS.values() if each.has_device_kernels]
"""The operations that have CUDA and OpenCL kernels."""
