"""The profiles, and the little that a recipe must know of them: default dtypes and seeds."""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace

from tensorgen.values.arguments import as_whole
from tensorgen.values.cards import figures_of
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument, Unsupported, one_of


class Profile(str, enum.Enum):
    """Whose numbers a recipe gives."""

    NATIVE = "native"
    TORCH = "torch"
    TORCH_CUDA = "torch-cuda"
    PADDLE = "paddle"
    PADDLE_OP = "paddle-op"
    PADDLE_ACCURACY = "paddle-accuracy"
    PADDLE_CUDA = "paddle-cuda"
    NUMPY = "numpy"
    NUMPY_LEGACY = "numpy-legacy"
    JAX = "jax"
    TORCH_EXACT = "torch-exact"
    JAX_KEY = "jax-key"
    PYTHON = "python"
    JAX_0_12_1 = "jax-0.12.1"
    JAX_0_12_1_KEY = "jax-0.12.1-key"

    def __init__(self, name: str) -> None:
        self.is_native = name == "native"
        """Every call asks this several times, and before Python 3.12 a member is slow to look up."""

    def __str__(self) -> str:
        return str.__str__(self)


@dataclass(frozen=True)
class Conventions:
    """What a profile assumes where a recipe is silent, and the seeds it takes."""

    value_dtype: DType = DType.FLOAT32
    shuffle_dtype: DType = DType.INT64
    seeds: range = range(2**64)
    drawn_seeds: range = range(2**64)
    """Seeds that the framework itself would take as they are."""
    seed_advice: str = ""
    has_sequence: bool = True
    """Whether successive calls continue one stream."""
    jumping: tuple[str, ...] = ("linspace", "uniform", "normal", "choice", "bernoulli", "exponential", "gumbel")
    """A framework's operations whose later elements cost little more to reach than the first."""
    rejects_integers: bool = False
    """Whether an integer takes any number of draws, so that its uniform cannot jump."""
    has_long_seeds: bool = False
    """Whether a seed may be a list of 32-bit words."""
    keyed: Profile | None = None
    """For JAX: the profile with the same numbers whose seed is a whole key."""


_NUMPY = Conventions(
    DType.FLOAT64, jumping=("linspace", "uniform", "choice"), rejects_integers=True, has_long_seeds=True
)
_JAX_KEY = Conventions(shuffle_dtype=DType.INT32, has_sequence=False, keyed=Profile.JAX_KEY)
_JAX = replace(_JAX_KEY, drawn_seeds=range(2**32))

CONVENTIONS = {profile: Conventions() for profile in Profile} | {
    Profile.PADDLE_OP: Conventions(
        seeds=range(1, 2**64),
        drawn_seeds=range(1, 2**31),
        seed_advice=" (Paddle's seed=0 means its global stream: use profile='paddle')",
        has_sequence=False,
    ),
    Profile.PADDLE_CUDA: Conventions(has_sequence=False),
    Profile.NUMPY: _NUMPY,
    Profile.NUMPY_LEGACY: replace(_NUMPY, seeds=range(2**32), drawn_seeds=range(2**32)),
    Profile.PYTHON: replace(_NUMPY, jumping=("uniform", "normal", "choice")),
    Profile.JAX: _JAX,
    Profile.JAX_KEY: _JAX_KEY,
    Profile.JAX_0_12_1: replace(_JAX, keyed=Profile.JAX_0_12_1_KEY),
    Profile.JAX_0_12_1_KEY: replace(_JAX_KEY, keyed=Profile.JAX_0_12_1_KEY),
}


@dataclass(frozen=True)
class Gpu:
    """The card whose PyTorch streams the torch-cuda profile follows: `Gpu(132, 2048)` is an H100 SXM or H200."""

    sm_count: int
    """`torch.cuda.get_device_properties(0).multi_processor_count`"""
    threads_per_sm: int
    """`torch.cuda.get_device_properties(0).max_threads_per_multi_processor`"""

    def __post_init__(self) -> None:
        vars(self).update(
            sm_count=as_whole("gpu.sm_count", self.sm_count, 1, 65536),
            threads_per_sm=as_whole("gpu.threads_per_sm", self.threads_per_sm, 256, 65536),
        )

    @classmethod
    def named(cls, name: str) -> Gpu:
        """A common card, such as "A100" or "NVIDIA H100 PCIe". A plain "H100" is the SXM one."""
        return cls(*figures_of(name))


_BY_NAME = {profile.value: profile for profile in Profile}


def as_profile(value: object) -> Profile:
    """Reads a profile's name, in any case and with - or _."""
    if isinstance(value, Profile):
        return value
    profile = _BY_NAME.get(value.lower().replace("_", "-")) if isinstance(value, str) else None
    if profile is None:
        raise InvalidArgument.about("profile", value, one_of(Profile))
    return profile


def as_gpu(value: object, profile: Profile) -> Gpu | None:
    """Checks that a card is named exactly where the profile depends on one."""
    if profile is Profile.TORCH_CUDA:
        if not isinstance(value, Gpu | str):
            expected = "a name such as 'H100', or Gpu(sm_count, threads_per_sm): torch-cuda depends on the card"
            raise InvalidArgument.about("gpu", value, expected)
        return Gpu.named(value) if isinstance(value, str) else value
    if value is not None:
        raise InvalidArgument.about("gpu", value, "None outside profile torch-cuda (device= picks where work runs)")
    return None


def check_has_sequence(profile: Profile) -> None:
    """Refuses a profile whose framework has no successive calls."""
    if not CONVENTIONS[profile].has_sequence:
        others = one_of(name for name, conventions in CONVENTIONS.items() if conventions.has_sequence)
        raise Unsupported.about("profile", str(profile), f"one with successive calls, for a generator: {others}")
