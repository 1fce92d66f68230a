"""Every library here that can fill an array in this process, by what it is filled with."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.measure import Peers, Side
from benchmarks.peers import mkl

_NUMPY = {"NumPy": np.random.default_rng(1), "NumPy's SFC64": np.random.Generator(np.random.SFC64(1))}
_WIDE_FLOATS = torch.float32, torch.float64


def uniform(out: Any, low: float = 0, high: float = 1, threads: int = 1) -> Peers:
    """For a torch tensor, as are the others."""
    peers: dict[str, Side] = {}
    if out.dtype in (*_WIDE_FLOATS, torch.int32):
        peers |= mkl.uniform(out.numpy(), low, high, threads)
    if out.dtype in _WIDE_FLOATS and (low, high) == (0, 1):
        array = out.numpy()
        peers |= {name: partial(rng.random, dtype=array.dtype, out=array) for name, rng in _NUMPY.items()}
    if out.dtype.is_floating_point:
        return peers | {"`Tensor.uniform_`": partial(out.uniform_, low, high)}
    peers |= {
        name: partial(rng.integers, int(low), int(high), len(out), out.numpy().dtype) for name, rng in _NUMPY.items()
    }
    return peers | {"`Tensor.random_`": partial(out.random_, low, high)}


def normal(out: Any, threads: int = 1) -> Peers:
    peers: dict[str, Side] = {"`Tensor.normal_`": out.normal_}
    if out.dtype in _WIDE_FLOATS:
        array = out.numpy()
        peers |= mkl.normal(array, threads)
        peers |= {name: partial(rng.standard_normal, dtype=array.dtype, out=array) for name, rng in _NUMPY.items()}
    return peers


def linspace(out: Any, start: float, stop: float) -> Peers:
    return {
        "`torch.linspace`": partial(torch.linspace, start, stop, len(out), out=out),
        "`np.linspace`": partial(np.linspace, start, stop, len(out), dtype=out.numpy().dtype),
    }


def randperm(out: Any) -> Peers:
    peers: dict[str, Side] = {name: partial(rng.permutation, len(out)) for name, rng in _NUMPY.items()}
    return peers | {"`torch.randperm`": partial(torch.randperm, len(out), out=out)}
