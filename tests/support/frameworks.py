"""Makes a call, given as the SDK's arguments, with the framework itself."""

import random

import numpy as np
import pytest

from tensorgen import DType, Unsupported
from tensorgen.arrays.interop import from_torch
from tensorgen.values.recipes import RECIPES


def seeded(profile, seed):
    """The framework's generator."""
    if profile == "python":
        return random.Random(seed)
    if profile.startswith("numpy"):
        return np.random.default_rng(seed) if profile == "numpy" else np.random.RandomState(seed)
    import torch

    return torch.Generator().manual_seed(seed)


def draw(generator, op, **arguments):
    if isinstance(generator, random.Random):
        return _python(generator, op, **arguments)
    is_numpy = isinstance(generator, (np.random.Generator, np.random.RandomState))
    return np.asarray((_numpy if is_numpy else _torch)(generator, op, **arguments))


def _scaled(standard, mean, std):
    """A script adds no mean of 0, which would turn -0.0 into 0.0."""
    return standard * std + mean if mean else standard * std


def _python(rng, op, dtype, shape=None, n=None, low=0, high=1, mean=0, std=1, weights=None):
    if op == "randperm":
        rng.shuffle(items := list(range(n)))
    elif op == "choice":
        items = rng.choices(range(len(weights)), weights, k=shape[0])
    elif op == "normal":
        items = [rng.gauss(mean, std) for _ in range(shape[0])]
    else:
        items = [(rng.uniform if dtype == "float64" else rng.randrange)(low, high) for _ in range(shape[0])]
    return np.array(items, dtype)


def _numpy(rng, op, dtype, shape=None, n=None, low=0, high=1, mean=0, std=1, weights=None, replace=True, **own):
    if op == "randperm":
        return rng.permutation(n)
    if op == "choice":
        return (
            rng.choice(weights, shape, replace)
            if isinstance(weights, int)
            else rng.choice(len(weights), shape, replace, weights)
        )
    if op not in ("normal", "uniform"):
        if dtype == "float32":
            standard = (
                rng.standard_gamma(own["alpha"], shape, dtype)
                if op == "gamma"
                else rng.standard_exponential(shape, dtype)
            )
            return standard * own.get("scale", 1)
        names = {"alpha": "a" if op == "beta" else "shape", "beta": "b", "rate": "lam"}
        return getattr(rng, op)(**{names.get(name, name): value for name, value in own.items()}, size=shape)
    if op == "normal":
        is_wide = dtype == "float64"
        return rng.normal(mean, std, shape) if is_wide else _scaled(rng.standard_normal(shape, dtype), mean, std)
    if not DType(dtype).is_float:
        return (rng.integers if hasattr(rng, "integers") else rng.randint)(low, high, shape, dtype)
    return rng.uniform(low, high, shape) if dtype == "float64" else rng.random(shape, dtype)


def _torch(rng, op, dtype, shape=None, n=None, low=None, high=None, mean=0, std=1, **own):
    import torch

    if op == "randperm":
        return torch.randperm(n, generator=rng)
    if op == "choice":
        weights = torch.tensor(own["weights"], dtype=getattr(torch, own["weights_dtype"]))
        return torch.multinomial(weights, shape[0], True, generator=rng)
    out = torch.empty(shape, dtype=getattr(torch, dtype))
    if op == "bernoulli":
        out.bernoulli_(own["p"], generator=rng)
    elif op == "exponential":
        out.exponential_(1 / own["scale"], generator=rng)
    elif op == "uniform":
        (out.uniform_ if out.is_floating_point() else out.random_)(low, high, generator=rng)
    elif low is None and high is None:
        out.normal_(mean, std, generator=rng)
    else:
        torch.nn.init.trunc_normal_(out, mean, std, low, high, generator=rng)
    return from_torch(out)


def jax_matches(op, **arguments):
    """False beside a JAX that is known to differ from the profile in this call, as the newest one may."""
    import jax

    try:
        RECIPES[op](**arguments, seed=jax.random.key(0), profile="jax")
    except Unsupported:
        return False
    return True


def require_jax_normal(dtype):
    if not jax_matches("normal", shape=1, dtype=dtype):
        pytest.skip(f"this JAX is known to give another {dtype} normal")


def draw_jax(key, op, dtype, shape=None, n=None, low=None, high=None, mean=0, std=1, loc=0, scale=1, p=None):
    """With x64 on exactly for the 64-bit dtypes. The key is its two words."""
    import jax

    dtype = DType(dtype)
    with jax.enable_x64(dtype.itemsize == 8):
        key = jax.random.wrap_key_data(np.array(key, np.uint32))
        if op == "randperm":
            return np.asarray(jax.random.permutation(key, n))
        if op == "bernoulli":
            return np.asarray(jax.random.bernoulli(key, p, shape))
        if op in ("exponential", "gumbel"):
            return np.asarray(_scaled(getattr(jax.random, op)(key, shape, dtype.dtype), loc, scale))
        if op == "normal" and low is not None:
            standard = jax.random.truncated_normal(key, (low - mean) / std, (high - mean) / std, shape, dtype.dtype)
            return np.asarray(_scaled(standard, mean, std))
        if op == "normal":
            return np.asarray(_scaled(jax.random.normal(key, shape, dtype.dtype), mean, std))
        if dtype.is_float:
            return np.asarray(jax.random.uniform(key, shape, dtype.dtype, low, high))
        low, high = (np.uint32(end) if 2**31 <= end < 2**32 and dtype.itemsize == 4 else end for end in (low, high))
        return np.asarray(jax.random.randint(key, shape, low, high, dtype.dtype))
