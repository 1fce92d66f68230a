"""The table of profiles, and the way from a request to a job."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorgen.values.errors import Unsupported, one_of
from tensorgen.values.profiles import Profile, check_has_sequence
from tensorgen.values.recipes import Recipe
from tensorgen.values.requests import Request
from tensorgen_server.interface import Job
from tensorgen_server.profiles.declaration import DIAG, NO_ENDPOINT, TRUNCATION, Framework
from tensorgen_server.profiles.frameworks import jax, numpy, paddle, torch, torch_cuda
from tensorgen_server.profiles.native.plan import plan_of

FRAMEWORKS: dict[Profile, Framework] = {
    Profile.TORCH: torch.TORCH,
    Profile.TORCH_CUDA: torch_cuda.TORCH_CUDA,
    Profile.PADDLE: paddle.PADDLE,
    Profile.PADDLE_OP: paddle.PADDLE_OP,
    Profile.PADDLE_ACCURACY: paddle.PADDLE_ACCURACY,
    Profile.PADDLE_CUDA: paddle.PADDLE_CUDA,
    Profile.NUMPY: numpy.NUMPY,
    Profile.NUMPY_LEGACY: numpy.NUMPY_LEGACY,
    Profile.JAX: jax.JAX,
}

# operation: (its option, the fields that ask for it, whether a field's value does)
_OPTIONS: dict[str, tuple[str, tuple[str, ...], Callable[[Any], bool]]] = {
    "linspace": (NO_ENDPOINT, ("endpoint",), lambda value: not value),
    "uniform": (DIAG, ("diag",), lambda value: value is not None),
    "normal": (TRUNCATION, ("low", "high"), lambda value: value is not None),
}


def job_of(request: Request, offset: int = 0) -> Job:
    """Checks that the profile has what the request asks for. A native recipe is checked in full."""
    recipe, state = request.recipe, request.state
    if recipe.profile is Profile.NATIVE:
        return Job(recipe, request.selection, offset, state, plan_of(recipe, state))
    _check_supported(recipe)
    if state is not None:
        check_has_sequence(recipe.profile)
    return Job(recipe, request.selection, offset, state, None)


def _check_supported(recipe: Recipe) -> None:
    name, profile = recipe.operation, recipe.profile
    operations = FRAMEWORKS[profile].operations
    if name not in operations:
        expected = f"one that has {name}; {profile} has {', '.join(operations)}"
        raise Unsupported.about("profile", str(profile), expected)
    if recipe.dtype not in operations[name].dtypes:
        raise Unsupported.about(
            "dtype", str(recipe.dtype), f"{one_of(operations[name].dtypes)} for {name} in {profile}"
        )
    option, fields, asks = _OPTIONS.get(name, ("", (), bool))
    for field in fields:
        if asks(getattr(recipe, field)) and option not in operations[name].options:
            having = [
                key for key, other in FRAMEWORKS.items() if option in getattr(other.operations.get(name), "options", ())
            ]
            expected = f"the default in profile {profile}; for {option} use {one_of([Profile.NATIVE, *having])}"
            raise Unsupported.about(field, getattr(recipe, field), expected)
