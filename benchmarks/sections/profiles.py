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

_N = 2**22
_H200 = tensorgen.Gpu(132, 2048)


def rows() -> Iterator[Row]:
    use_one_core()
    client = LocalClient(threads=1)
    for profile, framework in FRAMEWORKS.items():
        for operation in framework.operations:
            for recipe in _recipes(operation, profile):
                out = np.empty(_N, recipe.dtype.dtype)
                peers = _PEERS[profile.partition("-")[0]](profile, out)
                case = f"`{profile}`: {recipe.dtype} {operation}"
                yield compare(case, partial(client.fetch, recipe, out=out), peers[operation], 9)


def _recipes(operation: str, profile: str) -> list[tensorgen.Recipe]:
    """In the profile's default dtype; and integers, where its uniform has them."""
    common: dict[str, Any] = {"profile": profile, "seed": 1, "gpu": _H200 if profile == "torch-cuda" else None}
    integers = [tensorgen.Uniform(_N, 0, 50257, dtype="int64", **common)] if profile.startswith("torch") else []
    recipes: dict[str, list[tensorgen.Recipe]] = {
        "linspace": [tensorgen.Linspace(-0.1, 1, _N, profile=profile)],
        "uniform": [tensorgen.Uniform(_N, **common), *integers],
        "normal": [tensorgen.Normal(_N, **common)],
        "randperm": [tensorgen.Randperm(_N, **common)],
    }
    return recipes[operation]


def _torch(_: str, array: Any) -> dict[str, Peers]:
    import torch

    out = torch.from_numpy(array)
    floats: Peers = {"`Tensor.uniform_`": out.uniform_}
    return {
        "linspace": {"`torch.linspace`": partial(torch.linspace, -0.1, 1, _N, out=out)},
        "uniform": floats if out.is_floating_point() else {"`Tensor.random_`": partial(out.random_, 0, 50257)},
        "normal": {"`Tensor.normal_`": out.normal_},
        "randperm": {"`torch.randperm`": partial(torch.randperm, _N, out=out)},
    }


def _paddle(profile: str, _: Any) -> dict[str, Peers]:
    import paddle

    out, seed = paddle.empty([_N], "float32"), int(profile == "paddle-op")
    return {
        "linspace": {"`paddle.linspace`": partial(paddle.linspace, -0.1, 1, _N, "float32")},
        "uniform": {"Paddle's `uniform_`": partial(out.uniform_, 0, 1, seed)},
        "randperm": {"`paddle.randperm`": partial(paddle.randperm, _N)},
    }


def _numpy(profile: str, out: Any) -> dict[str, Peers]:
    modern, legacy, is_legacy = np.random.default_rng(1), np.random.RandomState(1), profile == "numpy-legacy"
    uniform: Side = partial(legacy.random, _N) if is_legacy else partial(modern.random, out=out)
    return {
        "linspace": {"`np.linspace`": partial(np.linspace, -0.1, 1, _N)},
        "uniform": {"NumPy's `random`": uniform},
        "randperm": {"NumPy's `permutation`": partial((legacy if is_legacy else modern).permutation, _N)},
    }


def _jax(_: str, __: Any) -> dict[str, Peers]:
    import jax

    key, spare = jax.random.key(1), [jax.numpy.empty(_N)]
    draw = jax.jit(lambda key, _: jax.random.uniform(key, (_N,)), donate_argnums=1, keep_unused=True)

    def uniform() -> None:
        spare.append(draw(key, spare.pop()).block_until_ready())

    return {
        "uniform": {"JAX's `uniform`, under `jit`": uniform},
        "randperm": {"JAX's `permutation`": lambda: jax.random.permutation(key, _N).block_until_ready()},
    }


_PEERS = {"torch": _torch, "paddle": _paddle, "numpy": _numpy, "jax": _jax}
