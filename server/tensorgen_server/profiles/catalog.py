"""The table of the frameworks' profiles."""

from __future__ import annotations

from tensorgen.values.errors import Unsupported, one_of
from tensorgen.values.profiles import Profile
from tensorgen.values.recipes import Recipe
from tensorgen_server.operations.catalog import OPERATIONS
from tensorgen_server.operations.declaration import Option
from tensorgen_server.profiles.declaration import Framework
from tensorgen_server.profiles.jax import profile as jax
from tensorgen_server.profiles.numpy import profile as numpy
from tensorgen_server.profiles.paddle import profile as paddle
from tensorgen_server.profiles.python import profile as python
from tensorgen_server.profiles.torch import cpu as torch
from tensorgen_server.profiles.torch import cuda as torch_cuda

FRAMEWORKS: dict[Profile, Framework] = {
    Profile.TORCH_EXACT: torch.TORCH_EXACT,
    Profile.TORCH: torch.TORCH,
    Profile.TORCH_CUDA: torch_cuda.TORCH_CUDA,
    Profile.PADDLE: paddle.PADDLE,
    Profile.PADDLE_OP: paddle.PADDLE_OP,
    Profile.PADDLE_ACCURACY: paddle.PADDLE_ACCURACY,
    Profile.PADDLE_CUDA: paddle.PADDLE_CUDA,
    Profile.NUMPY: numpy.NUMPY,
    Profile.NUMPY_LEGACY: numpy.NUMPY_LEGACY,
    Profile.PYTHON: python.PYTHON,
    Profile.JAX: jax.JAX,
    Profile.JAX_KEY: jax.JAX_KEY,
    Profile.JAX_0_12_1: jax.JAX_0_12_1,
    Profile.JAX_0_12_1_KEY: jax.JAX_0_12_1_KEY,
}


def check_supported(recipe: Recipe) -> None:
    """Raises Unsupported if the recipe's framework lacks its operation, its dtype or one of its options."""
    name, profile = recipe.operation, recipe.profile
    operations = FRAMEWORKS[profile].operations
    if (operation := operations.get(name)) is None:
        expected = f"one that has {name}; {profile} has {', '.join(operations)}"
        raise Unsupported.about("profile", str(profile), expected)
    if recipe.dtype not in operation.dtypes:
        raise Unsupported.about("dtype", str(recipe.dtype), f"{one_of(operation.dtypes)} for {name} in {profile}")
    for option in OPERATIONS[name].options:
        if option not in operation.options and (field := option.asked_by(recipe)):
            expected = f"the default in profile {profile}; for {option.name} use {one_of(_having(name, option))}"
            raise Unsupported.about(field, getattr(recipe, field), expected)


def _having(name: str, option: Option) -> list[Profile]:
    operations = {profile: framework.operations.get(name) for profile, framework in FRAMEWORKS.items()}
    return [Profile.NATIVE, *(profile for profile, found in operations.items() if found and option in found.options)]
