"""NumPy may change its Generator's normal values, and both normals rest on the platform's logarithm. So each is served
only where it gives a known answer, which includes values from its tails."""

from __future__ import annotations

import functools
import hashlib

import numpy as np

from tensorgen.values.dtypes import DType
from tensorgen.values.errors import Unsupported
from tensorgen.values.profiles import Profile
from tensorgen.values.recipes import Normal
from tensorgen_server.bits.pcg import Pcg
from tensorgen_server.bits.twisters import SpareTwister
from tensorgen_server.profiles.numpy.sources import Polar, Ziggurat

SEED, SIZE = 1, 2**16
ANSWERS = {
    (Profile.NUMPY, DType.FLOAT32): "ae06aecc91a49528fe8a722d54b784690e62ec7c161c4f8647c659dbcce10017",
    (Profile.NUMPY, DType.FLOAT64): "feb0537431e161b0a71572993884c18c5841eabafa7834d9faf1df7186e7f1a4",
    (Profile.NUMPY_LEGACY, DType.FLOAT64): "3488aaec849f4c9d79f14262cc56c11390d7b9c3b598b0b5e265f0e6c403464e",
}
"""The SHA-256 of NumPy 2.4.6's first standard values."""


@functools.cache
def problem_with(profile: Profile, dtype: DType) -> str | None:
    """Why these normal values cannot be served here, if they cannot."""
    recipe, values = Normal(SIZE, seed=SEED, dtype=dtype, profile=profile), np.empty(SIZE, dtype.dtype)
    is_legacy = profile is Profile.NUMPY_LEGACY
    (Polar(recipe, SpareTwister.of(SEED, None)) if is_legacy else Ziggurat(recipe, Pcg(SEED, None))).read(values)
    if hashlib.sha256(values.data).hexdigest() == ANSWERS[profile, dtype]:
        return None
    cause = "the maths library here" if is_legacy else f"NumPy {np.__version__}, or the maths library here,"
    return f"{dtype} normal in profile {profile} is left out: {cause} gives other values than the recorded ones"


def problems() -> list[str]:
    """All of them, for the log at start-up."""
    return [problem for key in ANSWERS if (problem := problem_with(*key))]


def check_known_answer(recipe: Normal) -> None:
    """Refuses what would have other bytes here than elsewhere."""
    if problem := problem_with(recipe.profile, recipe.dtype):
        raise Unsupported(problem, field="profile")
