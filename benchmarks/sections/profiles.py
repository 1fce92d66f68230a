"""Every operation of every framework's profile, on one core, beside that framework on the CPU."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import tensorgen
from benchmarks.measure import Peers, Row, compare, use_one_core
from tensorgen import DType, Profile
from tensorgen.values.recipes import RECIPES
from tensorgen_server import LocalClient
from tensorgen_server.profiles.catalog import FRAMEWORKS

_H200 = tensorgen.Gpu(132, 2048)
_TOKENS = 50257
_WEIGHTS = np.arange(1, 1001) / 500500
_PARAMETERS: dict[str, Any] = {
    "bernoulli": [0.5],
    "exponential": [1],
    "gumbel": [0, 1],
    "laplace": [0, 1],
    "gamma": [2.5, 1],
    "beta": [2, 5],
    "poisson": [3.5],
}


def rows() -> Iterator[Row]:
    use_one_core()
    client = LocalClient(threads=1)  # which keeps no shuffle that is asked for whole
    for recipe, out, peers in cases(2**22):
        if recipe.profile.endswith("-key"):  # which runs the same code as its twin
            continue
        is_truncated = isinstance(recipe, tensorgen.Normal) and recipe.low is not None
        case = f"`{recipe.profile}`: {recipe.dtype} {'truncated ' * is_truncated}{recipe.operation}"
        yield compare(case, partial(client.fetch, recipe, out=out), peers, 9)


def cases(n: int) -> Iterator[tuple[tensorgen.Recipe, Any, Peers]]:
    """A recipe of `n` elements, a buffer for it, and the framework's own call, which returns its result."""
    for profile, framework in FRAMEWORKS.items():
        for operation in framework.operations:
            for kind, recipe in _recipes(operation, profile, n).items():
                out = np.empty(n, recipe.dtype.dtype)
                yield recipe, out, _PEERS[profile.partition("-")[0]](profile, out)[kind]


def _recipes(operation: str, profile: Profile, n: int) -> dict[str, tensorgen.Recipe]:
    """In the profile's default dtype; and integers and a truncated normal, where it has them."""
    common: dict[str, Any] = {"profile": profile, "seed": 1, "gpu": _H200 if profile == "torch-cuda" else None}
    recipes: dict[str, tensorgen.Recipe] = {
        "linspace": tensorgen.Linspace(-0.1, 1, n, profile=profile),
        "uniform": tensorgen.Uniform(n, **common),
        "integers": tensorgen.Uniform(n, 0, _TOKENS, dtype="int32" if "jax" in profile else "int64", **common),
        "normal": tensorgen.Normal(n, **common),
        "truncated": tensorgen.Normal(n, low=-2, high=2, **common),
        "randperm": tensorgen.Randperm(n, **common),
        "choice": tensorgen.Choice(n, _WEIGHTS, **common),
        **{name: RECIPES[name](n, *parameters, **common) for name, parameters in _PARAMETERS.items()},
    }
    declared = FRAMEWORKS[profile].operations[operation]
    has = {"integers": DType.INT32 in declared.dtypes, "truncated": bool(declared.options)}
    return {kind: recipe for kind, recipe in recipes.items() if recipe.operation == operation and has.get(kind, True)}


def _torch(_: str, array: Any) -> dict[str, Peers]:
    import torch

    out = torch.from_numpy(array)
    return {
        "linspace": {"`torch.linspace`": partial(torch.linspace, -0.1, 1, array.size, out=out)},
        "uniform": {"`Tensor.uniform_`": out.uniform_},
        "integers": {"`Tensor.random_`": partial(out.random_, 0, _TOKENS)},
        "normal": {"`Tensor.normal_`": out.normal_},
        "truncated": {"`trunc_normal_`": partial(torch.nn.init.trunc_normal_, out)},
        "randperm": {"`torch.randperm`": partial(torch.randperm, array.size, out=out)},
        "bernoulli": {"`Tensor.bernoulli_`": out.bernoulli_},
        "exponential": {"`Tensor.exponential_`": out.exponential_},
        "choice": {
            "`torch.multinomial`": partial(torch.multinomial, torch.tensor(_WEIGHTS), array.size, True, out=out)
        },
    }


def _paddle(profile: str, array: Any) -> dict[str, Peers]:
    import paddle

    out, seed = paddle.empty([array.size], "float32"), int(profile == "paddle-op")
    return {
        "linspace": {"`paddle.linspace`": partial(paddle.linspace, -0.1, 1, array.size, "float32")},
        "uniform": {"Paddle's `uniform_`": partial(out.uniform_, 0, 1, seed)},
        "randperm": {"`paddle.randperm`": partial(paddle.randperm, array.size)},
    }


def _numpy(profile: str, out: Any) -> dict[str, Peers]:
    is_legacy = profile == "numpy-legacy"
    rng: Any = np.random.RandomState(1) if is_legacy else np.random.default_rng(1)
    room, integers = ({"size": out.size}, "randint") if is_legacy else ({"out": out}, "integers")
    return {
        "linspace": {"`np.linspace`": partial(np.linspace, -0.1, 1, out.size)},
        "uniform": {"NumPy's `random`": partial(rng.random, **room)},
        "integers": {f"NumPy's `{integers}`": partial(getattr(rng, integers), 0, _TOKENS, out.size)},
        "normal": {"NumPy's `standard_normal`": partial(rng.standard_normal, **room)},
        "randperm": {"NumPy's `permutation`": partial(rng.permutation, out.size)},
        "choice": {"NumPy's `choice`": partial(rng.choice, _WEIGHTS.size, out.size, p=_WEIGHTS)},
        **{
            name: {f"NumPy's `{name}`": partial(getattr(rng, name), *parameters, out.size)}
            for name, parameters in _PARAMETERS.items()
            if name != "bernoulli"
        },
    }


def _python(_: str, out: Any) -> dict[str, Peers]:
    """Python makes lists, and not arrays."""
    rng, places = random.Random(1), range(out.size)

    def shuffled() -> list[int]:
        rng.shuffle(items := list(places))
        return items

    return {
        "uniform": {"`random.random`": lambda: [rng.random() for _ in places]},
        "integers": {"`random.randrange`": lambda: [rng.randrange(_TOKENS) for _ in places]},
        "normal": {"`random.gauss`": lambda: [rng.gauss(0, 1) for _ in places]},
        "randperm": {"`random.shuffle`": shuffled},
        "choice": {"`random.choices`": partial(rng.choices, range(_WEIGHTS.size), _WEIGHTS.tolist(), k=out.size)},
    }


def _jax(_: str, out: Any) -> dict[str, Peers]:
    import jax

    key = jax.random.key(1)

    def compiled(function: Callable[..., Any], **options: float) -> Peers:
        """Each result is given back as the next one's buffer."""
        draw = jax.jit(lambda key, _: function(key, shape=out.shape, **options), donate_argnums=1, keep_unused=True)
        spare = [jax.numpy.empty_like(out)]

        def side() -> object:
            spare.append(draw(key, spare.pop()).block_until_ready())
            return spare[0]

        return {f"JAX's `{function.__name__}`, under `jit`": side}

    return {
        "uniform": compiled(jax.random.uniform),
        "integers": compiled(jax.random.randint, minval=0, maxval=_TOKENS),
        "truncated": compiled(jax.random.truncated_normal, lower=-2.0, upper=2.0),
        **{name: compiled(getattr(jax.random, name)) for name in ("normal", "bernoulli", "exponential", "gumbel")},
        "randperm": {"JAX's `permutation`": lambda: jax.random.permutation(key, out.size).block_until_ready()},
    }


_PEERS = {"torch": _torch, "paddle": _paddle, "numpy": _numpy, "jax": _jax, "python": _python}
