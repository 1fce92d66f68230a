"""Lists the calls in which some versions of a framework differ from its profile.

A caller who passes a framework's own generator or key expects the installed version's numbers. These calls are refused
unless that version matches.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tensorgen.values.errors import Unsupported
from tensorgen.values.profiles import Profile
from tensorgen.values.versions import Version, as_text


class Difference(NamedTuple):
    """Describes a kind of call, and the versions of a framework that match the profile for it."""

    call: str
    applies: Callable[[Any], bool]
    """Returns whether a recipe is such a call."""
    first: Version = ()
    last: Version = ()
    """The last version that matches. It is empty if the newest version that was tried matches."""

    @property
    def versions(self) -> str:
        """The matching versions, in words."""
        if self.first and self.last:
            return f"{as_text(self.first)} to {as_text(self.last)}"
        return f"{as_text(self.first)} or later" if self.first else f"{as_text(self.last)} or earlier"

    def matches(self, version: Version) -> bool:
        """Returns whether this version gives the profile's numbers."""
        return self.first <= version and version[: len(self.last)] <= self.last


def _is(recipe: Any, operation: str, *dtypes: str) -> bool:
    return bool(recipe.operation == operation and recipe.dtype in dtypes)


def _is_wide_randint(recipe: Any) -> bool:
    if not _is(recipe, "uniform", "int32", "int64"):
        return False
    span = recipe.high - recipe.low
    return bool(span >= 2**28 and (span < 2**32 or recipe.dtype == "int32"))


def _is_truncated(recipe: Any) -> bool:
    return bool(recipe.operation == "normal" and (recipe.low, recipe.high) != (None, None))


def _was_drawn_by_mkl(recipe: Any) -> bool:
    return bool(recipe.operation in ("bernoulli", "exponential") or (recipe.operation == "choice" and recipe.size == 1))


def _takes_a_log(recipe: Any) -> bool:
    return bool(recipe.operation in ("normal", "exponential", "gumbel") and recipe.dtype != "bfloat16")


def has_glibc_log1p() -> bool:
    """Returns whether the maths library rounds log1p as glibc does with FMA, at a point where others do not."""
    return math.log1p(-0.2929004512415049) == -0.34658381853012166


_HALVES = "float16", "bfloat16"

TORCH = (
    Difference("16-bit `randn` of 16 or more values", lambda r: _is(r, "normal", *_HALVES) and r.size >= 16, (2, 13)),
    Difference("16-bit `rand`", lambda r: _is(r, "uniform", *_HALVES), (2, 12)),
    Difference("`trunc_normal_`", _is_truncated, (2, 12)),
    Difference("`randint` over 2^28 to 2^32 values", _is_wide_randint, (2, 7)),
    Difference("`randperm` of 214,748,364 or more", lambda r: r.operation == "randperm" and r.n >= 214_748_364, (2, 6)),
    Difference("`bernoulli_`, `exponential_`, and `multinomial` of one sample", _was_drawn_by_mkl, (2, 7)),
)

_NARROW_RANDINT = Difference(
    "8-bit and 16-bit `randint`", lambda r: _is(r, "uniform", "int8", "uint8", "int16", "uint16"), (0, 7, 2)
)

JAX = (
    Difference(
        "float32 `truncated_normal`", lambda r: _is_truncated(r) and r.dtype == "float32", (0, 10, 1), (0, 12, 0)
    ),
    Difference("float32 `normal`", lambda r: _is(r, "normal", "float32"), (0, 8, 2), (0, 12, 0)),
    Difference("float32 `exponential`", lambda r: _is(r, "exponential", "float32"), (0, 8, 2), (0, 12, 0)),
    Difference("float32 `gumbel`", lambda r: _is(r, "gumbel", "float32"), last=(0, 12, 0)),
    Difference("float16 `normal` and `truncated_normal`", lambda r: _is(r, "normal", "float16"), last=(0, 12, 0)),
    _NARROW_RANDINT,
)

JAX_0_12_1 = (
    Difference(
        "float32 and float16 `normal`, `truncated_normal`, `exponential` and `gumbel`", _takes_a_log, (0, 12, 1)
    ),
    _NARROW_RANDINT,
)

_JAX_SETTINGS = (  # an operation, or "" for any; a setting; and its default
    ("", "jax_legacy_random_uniform", True),
    ("normal", "jax_random_normal_mode", "low"),
    ("gumbel", "jax_high_dynamic_range_gumbel", False),
    ("bernoulli", "jax_enable_x64", False),
)


def check_torch(recipe: Any, version: Version, capability: str) -> None:
    """Raises if this version of torch, with these CPU kernels, differs from the profile for this recipe."""
    remedy = "Seed the generator with a number, without like=, to get the profile's numbers"
    _check(recipe, "torch", version, TORCH, "like", remedy)
    is_scaled = recipe.operation == "uniform" and recipe.dtype.is_float and (recipe.low, recipe.high) != (0, 1)
    if capability not in ("AVX2", "AVX512") and (is_scaled or recipe.operation == "normal"):
        raise Unsupported(
            f"this torch runs its {capability} CPU kernels, and the profile matches only the AVX2 and AVX512 ones in "
            f"this {recipe.operation}. {remedy}",
            field="like",
        )
    if _is(recipe, "exponential", "float64") and not has_glibc_log1p():
        raise Unsupported(f"the maths library here gives torch another float64 exponential. {remedy}", field="like")


def check_jax(recipe: Any, version: Version) -> None:
    """Raises if this version of JAX, with its current settings, differs from the profile for this recipe."""
    remedy = "Pass tensorgen.JaxKey.from_data(jax.random.key_data(key)) to get the profile's numbers"
    settings = sys.modules["jax"].config.values
    for operation, name, default in _JAX_SETTINGS:
        if operation in ("", recipe.operation) and settings.get(name, default) != default:
            raise Unsupported(f"{name} is {settings[name]}, and JAX then gives other numbers. {remedy}", field="seed")
    is_older_profile = recipe.profile is Profile.JAX_KEY
    if is_older_profile and version >= (0, 12, 1):
        remedy = "Use profile='jax-0.12.1'"
    _check(recipe, "jax", version, JAX if is_older_profile else JAX_0_12_1, "seed", remedy)


def _check(recipe: Any, name: str, version: Version, known: Iterable[Difference], field: str, remedy: str) -> None:
    for each in known:
        if not each.matches(version) and each.applies(recipe):
            raise Unsupported(
                f"{name} {as_text(version)} gives other numbers than the profile for {each.call}: the profile matches "
                f"{name} {each.versions}. {remedy}",
                field=field,
            )
