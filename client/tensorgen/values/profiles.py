"""The profiles, and what a recipe must know about each: its default dtypes and the seeds that it takes."""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace

from tensorgen.values.arguments import as_whole
from tensorgen.values.cards import figures_of
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument, Unsupported, one_of


class Profile(str, enum.Enum):
    """Names the source of a recipe's numbers: tensorgen's own algorithms, or those of a framework.

    A member is a string, and every `profile=` argument also takes the plain name.

    Example:
        >>> client.uniform(2, seed=42, profile=tensorgen.Profile.NUMPY)
        array([0.77395605, 0.43887844])
        >>> np.random.default_rng(42).uniform(size=2)
        array([0.77395605, 0.43887844])
    """

    NATIVE = "native"
    """tensorgen's own numbers. Every device can compute any element on its own."""
    TORCH = "torch"
    """PyTorch on the CPU, except that `normal` is only close. Prefer `torch-exact`."""
    TORCH_CUDA = "torch-cuda"
    """PyTorch on the card that `gpu=` names. Its `normal` is only close."""
    PADDLE = "paddle"
    """Paddle on the CPU, after `paddle.seed`."""
    PADDLE_OP = "paddle-op"
    """Paddle's `uniform` with the operator's own `seed=`."""
    PADDLE_ACCURACY = "paddle-accuracy"
    """Paddle's `randperm` under `FLAGS_use_accuracy_compatible_kernel`."""
    PADDLE_CUDA = "paddle-cuda"
    """Paddle's GPU `linspace` from before its change in 2025."""
    NUMPY = "numpy"
    """NumPy's `default_rng`."""
    NUMPY_LEGACY = "numpy-legacy"
    """NumPy's `RandomState`."""
    JAX = "jax"
    """`jax.random`, up to JAX 0.12.0."""
    TORCH_EXACT = "torch-exact"
    """PyTorch on the CPU, after `torch.manual_seed`."""
    JAX_KEY = "jax-key"
    """The `jax` profile with all 64 bits of a key as the seed. The SDK switches to it when the seed is a key."""
    PYTHON = "python"
    """Python's `random` module."""
    JAX_0_12_1 = "jax-0.12.1"
    """`jax.random` in JAX 0.12.1 and later."""
    JAX_0_12_1_KEY = "jax-0.12.1-key"
    """The `jax-0.12.1` profile with a key as the seed."""

    def __init__(self, name: str) -> None:
        # Every call tests this several times, and looking up `Profile.NATIVE` is slow before Python 3.12.
        self.is_native = name == "native"

    def __str__(self) -> str:
        return str.__str__(self)


@dataclass(frozen=True)
class Conventions:
    """Holds a profile's defaults, and the seeds that it takes."""

    value_dtype: DType = DType.FLOAT32
    shuffle_dtype: DType = DType.INT64
    seeds: range = range(2**64)
    drawn_seeds: range = range(2**64)
    """The range from which a missing seed is drawn. The framework itself takes these seeds unchanged."""
    seed_advice: str = ""
    has_sequence: bool = True
    """Whether successive calls continue one stream."""
    jumping: tuple[str, ...] = ("linspace", "uniform", "normal", "choice", "bernoulli", "exponential", "gumbel")
    """The framework's operations that can jump ahead to any element at little cost."""
    rejects_integers: bool = False
    """Whether integers are drawn by rejection, so that an integer `uniform` cannot jump ahead."""
    has_long_seeds: bool = False
    """Whether a seed may be a list of 32-bit words."""
    keyed: Profile | None = None
    """For JAX, the profile that has the same numbers and takes all 64 bits of a key as its seed."""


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
    """Describes the card whose PyTorch numbers the torch-cuda profile reproduces.

    This does not choose where the work runs; `device=` does that. Read both arguments from
    `torch.cuda.get_device_properties(0)`.

    Args:
        sm_count: The card's `multi_processor_count`, from 1 to 65,536.
        threads_per_sm: The card's `max_threads_per_multi_processor`, from 256 to 65,536.

    Raises:
        InvalidArgument: An argument is outside its range.

    Example:
        >>> h100 = tensorgen.Gpu(132, 2048)
        >>> client.uniform(3, seed=42, profile="torch-cuda", gpu=h100)
        array([0.61295986, 0.01005884, 0.3984137 ], dtype=float32)
    """

    sm_count: int
    threads_per_sm: int

    def __post_init__(self) -> None:
        vars(self).update(
            sm_count=as_whole("gpu.sm_count", self.sm_count, 1, 65536),
            threads_per_sm=as_whole("gpu.threads_per_sm", self.threads_per_sm, 256, 65536),
        )

    @classmethod
    def named(cls, name: str) -> Gpu:
        """Looks up a common card by its name.

        Args:
            name: A name such as `"A100"`, or what `torch.cuda.get_device_name()` returns. `"H100"` is the SXM model.

        Returns:
            The card's description.

        Raises:
            InvalidArgument: The card is unknown. The message lists the known cards.

        Example:
            >>> tensorgen.Gpu.named("NVIDIA H100 PCIe")
            Gpu(sm_count=114, threads_per_sm=2048)
        """
        return cls(*figures_of(name))


_BY_NAME = {profile.value: profile for profile in Profile}


def as_profile(value: object) -> Profile:
    """Returns the profile with this name. Case is ignored, and `_` may stand for `-`."""
    if isinstance(value, Profile):
        return value
    profile = _BY_NAME.get(value.lower().replace("_", "-")) if isinstance(value, str) else None
    if profile is None:
        raise InvalidArgument.about("profile", value, one_of(Profile))
    return profile


def as_gpu(value: object, profile: Profile) -> Gpu | None:
    """Returns the card, after checking that one is given if and only if the profile depends on it."""
    if profile is Profile.TORCH_CUDA:
        if not isinstance(value, Gpu | str):
            expected = "a name such as 'H100', or Gpu(sm_count, threads_per_sm): torch-cuda depends on the card"
            raise InvalidArgument.about("gpu", value, expected)
        return Gpu.named(value) if isinstance(value, str) else value
    if value is not None:
        raise InvalidArgument.about("gpu", value, "None outside profile torch-cuda (device= picks where work runs)")
    return None


def check_has_sequence(profile: Profile) -> None:
    """Raises if the profile cannot have a generator, since its framework's calls do not continue one stream."""
    if not CONVENTIONS[profile].has_sequence:
        others = one_of(name for name, conventions in CONVENTIONS.items() if conventions.has_sequence)
        raise Unsupported.about("profile", str(profile), f"one with successive calls, for a generator: {others}")
