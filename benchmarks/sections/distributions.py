"""Exponential, Gumbel, Laplace, gamma, beta and Poisson on one core, beside the faster of NumPy and torch, and MKL."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.measure import Peers, Row, compare, use_one_core
from benchmarks.peers import mkl
from tensorgen_server import LocalClient, Server

_SIZE, _SMALL = 2**21, 1000
_CASES: tuple[tuple[str, str, tuple[float, ...]], ...] = (
    ("exponential", "float32", (1,)),
    ("exponential", "float64", (1,)),
    ("gumbel", "float32", (0, 1)),
    ("gumbel", "float64", (0, 1)),
    ("laplace", "float32", (0, 1)),
    ("laplace", "float64", (0, 1)),
    ("gamma", "float32", (2.5,)),
    ("gamma", "float64", (2.5,)),
    ("gamma", "float64", (0.3,)),
    ("gamma", "float64", (1,)),
    ("beta", "float32", (0.2, 0.2)),
    ("beta", "float64", (2, 5)),
    ("poisson", "int32", (3.5,)),
    ("poisson", "int32", (1000,)),
)


def rows() -> Iterator[Row]:
    use_one_core()
    client = LocalClient(threads=1)
    for name, dtype, parameters in _CASES:
        out = np.empty(_SIZE, dtype)
        ours = partial(getattr(client, name), _SIZE, *parameters, seed=1, dtype=dtype, out=out)
        case = f"{dtype} {name}({', '.join(map(str, parameters))})"
        yield compare(case, ours, _peers(name, out, parameters))
        yield compare("the same", ours, mkl.distribution(name, out, *parameters))
    for name, dtype, parameters in (_CASES[2], _CASES[10], _CASES[12]):
        out = np.empty(_SMALL, dtype)
        ours = partial(getattr(client, name), _SMALL, *parameters, seed=1, dtype=dtype)
        peers = _peers(name, out, parameters)
        yield compare(f"{_SMALL:,} of {dtype} {name}", ours, peers, 501)
    with Server(backends="cpu", threads=1) as server, server.client() as remote:
        for name, dtype, parameters in (_CASES[2], _CASES[10], _CASES[12]):
            out = np.empty(_SIZE, dtype)
            ours = partial(getattr(remote, name), _SIZE, *parameters, seed=1, dtype=dtype, out=out)
            peers = _peers(name, out, parameters)
            yield compare(f"{dtype} {name} over gRPC, both ends on the core", ours, peers)


def _peers(name: str, out: Any, parameters: tuple[float, ...]) -> Peers:
    return {**_numpy(name, out, parameters), **_torch(name, out, parameters)}


def _numpy(name: str, out: Any, parameters: tuple[float, ...]) -> Peers:
    """Only exponential and gamma can fill a buffer, or make float32."""
    peers: dict[str, Any] = {}
    for label, bits in (("NumPy", np.random.PCG64(1)), ("NumPy's SFC64", np.random.SFC64(1))):
        rng = np.random.Generator(bits)
        if name in ("exponential", "gamma"):
            own = parameters if name == "gamma" else ()
            peers[label] = partial(getattr(rng, f"standard_{name}"), *own, dtype=out.dtype, out=out)
        else:
            peers[label] = partial(getattr(rng, name), *parameters, out.size)
    return peers


def _torch(name: str, out: Any, parameters: tuple[float, ...]) -> Peers:
    import torch

    if name == "exponential":
        return {"`Tensor.exponential_`": torch.from_numpy(out).exponential_}
    dtype = torch.float64 if out.dtype == np.float64 else torch.float32
    arguments = [torch.tensor(each, dtype=dtype) for each in (*parameters, *[1] * (name == "gamma"))]
    distribution = getattr(torch.distributions, name.title())(*arguments)
    return {f"torch's `{name.title()}`": partial(distribution.sample, (out.size,))}
