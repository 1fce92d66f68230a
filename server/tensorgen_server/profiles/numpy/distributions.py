"""The distributions that NumPy's own generators draw. They draw element by element, so chunking changes no value."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.positions import legacy_position, set_legacy
from tensorgen.values.profiles import Profile
from tensorgen.values.recipes import Beta, Exponential, Gamma, Gumbel, Laplace, Poisson, RandomRecipe
from tensorgen.values.recipes.parameters import parameters_of
from tensorgen_server.bits.pcg import Pcg, QuickSeed
from tensorgen_server.bits.twisters import SpareTwister
from tensorgen_server.cursors.sequential import sequential_cursor
from tensorgen_server.cursors.sources import Source
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common.bounds import check_spread, exponential_reach
from tensorgen_server.operations.gamma.plan import check_no_overflow

_MIN_LEGACY_BETA = 1e-300
_PARAMETERS: dict[type, list[str]] = {
    kind: [each.name for each in parameters_of(kind)[1:]]
    for kind in (Exponential, Gumbel, Laplace, Gamma, Beta, Poisson)
}
"""The names of the parameters after the shape. NumPy's method of the same name takes them in the same order."""


class _Drawn(Source[Any]):
    step = block = 2**15

    def __init__(self, recipe: RandomRecipe, state: bytes | None) -> None:
        self.dtype = recipe.dtype.dtype
        self._operation = recipe.operation
        self._parameters = [getattr(recipe, name) for name in _PARAMETERS[type(recipe)]]
        self._generator: np.random.Generator | np.random.RandomState
        if recipe.profile is Profile.NUMPY:
            self.bits = Pcg(recipe.seed, state)
            self._generator = self.bits.generator
        else:
            self._generator = np.random.RandomState(np.random.MT19937(cast(Any, QuickSeed(0))))
            set_legacy(self._generator, SpareTwister.of(recipe.seed, state).state())

    def produce(self, out: Array) -> None:
        if out.dtype != np.float32:
            out[:] = getattr(self._generator, self._operation)(*self._parameters, out.size)
            return
        *shape_parameters, scale = self._parameters
        getattr(self._generator, f"standard_{self._operation}")(*shape_parameters, dtype=np.float32, out=out)
        out *= np.float32(scale)

    def state(self) -> bytes:
        is_legacy = isinstance(self._generator, np.random.RandomState)
        return legacy_position(self._generator) if is_legacy else super().state()


def distribution_cursor(recipe: RandomRecipe, job: Job) -> Cursor:
    """Returns the cursor. Raises InvalidArgument for arguments with which NumPy would give infinities or NaN."""
    if isinstance(recipe, Exponential | Gumbel | Laplace):
        check_spread(getattr(recipe, "loc", 0), recipe.scale, exponential_reach(DType.FLOAT64), recipe.dtype)
    if isinstance(recipe, Gamma):
        check_no_overflow(recipe.alpha, recipe.scale, recipe.dtype)
    if (
        isinstance(recipe, Beta)
        and recipe.profile is Profile.NUMPY_LEGACY
        and max(recipe.alpha, recipe.beta) < _MIN_LEGACY_BETA
    ):
        expected = f"alpha or beta of at least {_MIN_LEGACY_BETA}, below which RandomState can give NaN"
        raise InvalidArgument.about("alpha", recipe.alpha, expected)
    return sequential_cursor(job, _Drawn(recipe, job.state))
