"""Intel's MKL, from the `mkl` package: the fastest general generators for x86."""

from __future__ import annotations

import ctypes
import functools
import importlib.metadata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.measure import Peers, Side

# From mkl_vsl_defines.h. Its two multiplicative congruential generators are left out, as statistically weak.
_ENGINES = {"ARS5": 15 << 20, "SFMT": 13 << 20, "Philox": 16 << 20}
_NORMAL_METHODS = {"inverse CDF": 2, "Box-Muller": 1}
_REALS: dict[str, tuple[str, Callable[[float], Any]]] = {
    "float32": ("vs", ctypes.c_float),
    "float64": ("vd", ctypes.c_double),
}


@functools.cache
def _library() -> ctypes.CDLL:
    (path,) = (file for file in importlib.metadata.files("mkl") or () if file.name.startswith("libmkl_rt.so"))
    library = ctypes.CDLL(str(path.locate()))
    library.MKL_Set_Threading_Layer(1)  # sequential: its generators are, and so it needs no OpenMP
    return library


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f"MKL returned {status}")


def _filler(function: str, method: int, engine: int, out: Any, arguments: tuple[Any, ...], threads: int) -> Side:
    """Each thread has a stream and a part of its own, as MKL's manual advises."""
    fill, calls, pool = _library()[function], [], ThreadPoolExecutor(threads)
    for seed, part in enumerate(np.array_split(out, threads), 1):
        stream = ctypes.c_void_p()
        _check(_library().vslNewStream(ctypes.byref(stream), engine, seed))
        calls.append(functools.partial(fill, method, stream, part.size, ctypes.c_void_p(part.ctypes.data), *arguments))

    def run() -> object:
        others = [pool.submit(call) for call in calls[1:]]
        for status in (calls[0](), *(other.result() for other in others)):
            _check(status)
        return out

    return run


def _engines(function: str, method: int, out: Any, arguments: tuple[Any, ...], threads: int, note: str = "") -> Peers:
    return {
        f"MKL's {name}{note}": _filler(function, method, engine, out, arguments, threads)
        for name, engine in _ENGINES.items()
    }


def uniform(out: Any, low: float = 0, high: float = 1, threads: int = 1) -> Peers:
    """For float32, float64 or int32."""
    if out.dtype == np.int32:
        return _engines("viRngUniform", 0, out, (low, high), threads)
    prefix, real = _REALS[out.dtype.name]
    return _engines(f"{prefix}RngUniform", 0, out, (real(low), real(high)), threads)


def normal(out: Any, threads: int = 1) -> Peers:
    """Standard, for float32 or float64."""
    prefix, real = _REALS[out.dtype.name]
    peers: dict[str, Side] = {}
    for name, method in _NORMAL_METHODS.items():
        peers |= _engines(f"{prefix}RngGaussian", method, out, (real(0), real(1)), threads, f", {name}")
    return peers


def distribution(name: str, out: Any, *parameters: float) -> Peers:
    """For an operation and the values of its parameters, in float32 or float64. Poisson is for int32."""
    if name == "poisson":
        rate = (ctypes.c_double(*parameters),)
        return _engines("viRngPoisson", 0, out, rate, 1)
    prefix, real = _REALS[out.dtype.name]
    # MKL takes a displacement before the scale, and both after beta's two parameters.
    arguments = {"exponential": (0, *parameters), "gamma": (parameters[0], 0, 1), "beta": (*parameters, 0, 1)}
    return _engines(f"{prefix}Rng{name.title()}", 0, out, tuple(map(real, arguments.get(name, parameters))), 1)


def bernoulli(out: Any, p: float) -> Peers:
    """For int32."""
    return _engines("viRngBernoulli", 0, out, (ctypes.c_double(p),), 1)
