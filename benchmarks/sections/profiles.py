"""Every operation of every framework's profile, on one core, beside that framework on the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tensorgen
from benchmarks.measure import Peers, Row, Side, compare, use_one_core
from tensorgen_server import LocalClient
from tensorgen_server.profiles.catalog import FRAMEWORKS

_H200 = tensorgen.Gpu(132, 2048)


def rows() -> Iterator[Row]:
    use_one_core()
    client = LocalClient(threads=1)
    for recipe, out, peers in cases(2**22):
        case = f"`{recipe.profile}`: {recipe.dtype} {recipe.operation}"
        yield compare(case, partial(client.fetch, recipe, out=out), peers, 9)


def cases(n: int) -> Iterator[tuple[tensorgen.Recipe, Any, Peers]]:
    """A recipe of `n` elements, a buffer for it, and the framework's own call, which returns its result."""
    for profile, framework in FRAMEWORKS.items():
        for operation in framework.operations:
            for recipe in _recipes(operation, profile, n):
                out = np.empty(n, recipe.dtype.dtype)
                yield recipe, out, _PEERS[profile.partition("-")[0]](profile, out)[operation]


def _recipes(operation: str, profile: str, n: int) -> list[tensorgen.Recipe]:
    """In the profile's default dtype; and integers, where its uniform has them."""
    common: dict[str, Any] = {"profile": profile, "seed": 1, "gpu": _H200 if profile == "torch-cuda" else None}
    integers = [tensorgen.Uniform(n, 0, 50257, dtype="int64", **common)] if profile.startswith("torch") else []
    recipes: dict[str, list[tensorgen.Recipe]] = {
        "linspace": [tensorgen.Linspace(-0.1, 1, n, profile=profile)],
        "uniform": [tensorgen.Uniform(n, **common), *integers],
        "normal": [tensorgen.Normal(n, **common)],
        "randperm": [tensorgen.Randperm(n, **common)],
    }
    return recipes[operation]


def _torch(_: str, array: Any) -> dict[str, Peers]:
    import torch

    out = torch.from_numpy(array)
    floats: Peers = {"`Tensor.uniform_`": out.uniform_}
    return {
        "linspace": {"`torch.linspace`": partial(torch.linspace, -0.1, 1, array.size, out=out)},
        "uniform": floats if out.is_floating_point() else {"`Tensor.random_`": partial(out.random_, 0, 50257)},
        "normal": {"`Tensor.normal_`": out.normal_},
        "randperm": {"`torch.randperm`": partial(torch.randperm, array.size, out=out)},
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
    modern, legacy, is_legacy = np.random.default_rng(1), np.random.RandomState(1), profile == "numpy-legacy"
    uniform: Side = partial(legacy.random, out.size) if is_legacy else partial(modern.random, out=out)
    return {
        "linspace": {"`np.linspace`": partial(np.linspace, -0.1, 1, out.size)},
        "uniform": {"NumPy's `random`": uniform},
        "randperm": {"NumPy's `permutation`": partial((legacy if is_legacy else modern).permutation, out.size)},
    }


def _jax(_: str, out: Any) -> dict[str, Peers]:
    import jax

    key, spare = jax.random.key(1), [jax.numpy.empty(out.size)]
    draw = jax.jit(lambda key, _: jax.random.uniform(key, (out.size,)), donate_argnums=1, keep_unused=True)

    def uniform() -> object:
        spare.append(draw(key, spare.pop()).block_until_ready())
        return spare[0]

    return {
        "uniform": {"JAX's `uniform`, under `jit`": uniform},
        "randperm": {"JAX's `permutation`": lambda: jax.random.permutation(key, out.size).block_until_ready()},
    }


_PEERS = {"torch": _torch, "paddle": _paddle, "numpy": _numpy, "jax": _jax}
