"""The cases of the frozen vectors. `python -m tests.support.native_vectors` prints them, with their results."""

import hashlib
import json
import math

import numpy as np

from tests.support.specification import FLOATS, INTEGERS, bit_source, eighty_bits, elements


def cases():
    top, far = 2**63 - 1, [[2**62 + 3, 2**62 + 260, 1]]
    for seed, dtype in enumerate([*FLOATS, *INTEGERS]):
        common = {"dtype": dtype, "seed": seed}
        yield {"op": "linspace", "dtype": dtype, "start": 0.1, "stop": 100, "num": 257, "self_test": True}
        yield {"op": "linspace", "dtype": dtype, "start": 127, "stop": 0, "num": top, "endpoint": False, "select": far}
        diag = {"num": 9, "step": 20, "value": 7}
        yield {"op": "uniform", **common, "shape": [13, 20], "low": 3, "high": 100, "diag": diag, "self_test": True}
        yield {"op": "uniform", **common, "shape": [top], "low": 0, "high": 2, "stream": 2**64 - 1, "select": far}
        yield {"op": "randperm", **common, "n": 128, "self_test": True}
    for seed, (dtype, (_, tiny)) in enumerate(FLOATS.items(), 2**32):
        common = {"dtype": dtype, "seed": seed, "shape": [256]}
        yield {"op": "linspace", "dtype": dtype, "start": -1, "stop": 1, "num": 99}
        yield {"op": "linspace", "dtype": dtype, "start": -1e-300, "stop": 4104, "num": 4105}
        yield {"op": "uniform", **common, "self_test": True}
        for low, high in ((-1, 1), (-0.3, 1e-9), (2.1, 9), (0.1, 0.1), (-99 * 2.0**tiny, 300 * 2.0**tiny)):
            yield {"op": "uniform", **common, "low": low, "high": high}
        yield {"op": "normal", **common, "self_test": True}
        yield {"op": "normal", **common, "std": 40 * 2.0**tiny, "self_test": True}
        yield {"op": "normal", **common, "shape": [20000], "mean": 0.25, "std": 0.02}
        yield {"op": "normal", **common, "std": 0.02, "low": -0.04, "high": 0.04, "self_test": True}
        for bounds in ({"low": 0}, {"low": 4, "high": 6}, {"high": -30}, {"low": 200}):
            yield {"op": "normal", **common, **bounds}
    block = {"shape": [10**6, 10**6], "select": [[999_999, None, -400_001], [5, 70, 1]], "self_test": True}
    yield {"op": "uniform", "dtype": "float32", "seed": 2**64 - 1, **block}
    yield {"op": "linspace", "dtype": "int64", "start": -(2**63), "stop": top, "num": 101}
    for low, high in ((0, 2**32), (0, 2**32 + 1), (-(2**63), 2**63), (-(2**63), top)):
        yield {"op": "uniform", "dtype": "int64", "seed": 1, "shape": [99], "low": low, "high": high, "self_test": True}
    for n in (4096, 4097, 2**20, 2**20 + 1, 10**12, top):
        select = [[max(n - 4100, 0), None, 1]]
        yield {"op": "randperm", "dtype": "int64", "seed": 7, "stream": 3, "n": n, "select": select, "self_test": True}
    for n in (1, 128, 4096, 4097, 2**20 + 1, 10**12, top):
        common = {"seed": 7, "stream": 3, "inverse": True, "select": [[max(n - 1100, 0), None, 1]], "self_test": True}
        yield {"op": "randperm", "dtype": "int64", "n": n, **common}
    for dtype, end in (("uint16", 2**16), ("uint32", 2**32)):
        common = {"dtype": dtype, "seed": 8, "stream": "h.0.attn.weight", "self_test": True}
        yield {"op": "linspace", "dtype": dtype, "start": end - 1, "stop": 0.5, "num": 257, "self_test": True}
        yield {"op": "uniform", **common, "shape": [99], "low": 0, "high": end}
        yield {"op": "randperm", **common, "n": end, "select": [[-300, None, 1]]}
    yield {"op": "normal", "dtype": "float32", "seed": 8, "stream": "gewicht.\u00e4.\U0001f642", "shape": [9]}
    for seed, dtype in enumerate(["bool", *FLOATS, *INTEGERS, "uint16", "uint32"]):
        yield {"op": "bernoulli", "dtype": dtype, "seed": seed, "shape": [13, 20], "p": 0.3, "self_test": True}
    common = {"op": "bernoulli", "dtype": "bool", "seed": 1, "shape": [top], "select": far, "self_test": True}
    drawn = eighty_bits(bit_source("bernoulli", 1), 2**62 + 10) / 2**80  # so that only the lower bits decide it
    for p in (0, 1, 0.5, 2**-16, math.nextafter(drawn, 0), math.nextafter(drawn, 1)):
        yield {**common, "p": p}
    weights = [0, 3, 0, 0.1, 1e-3, 2, 0]
    for seed, dtype in enumerate([*INTEGERS, "uint16", "uint32"]):
        common = {"dtype": dtype, "seed": seed, "weights": weights, "self_test": True}
        yield {"op": "choice", **common, "shape": [13, 20]}
        yield {"op": "mixture", **common, "num": 300, "sizes": [0, 50, 9, 1, 7, 5, 30]}
    common = {"dtype": "int64", "seed": 2, "stream": 5, "select": far}
    for weights in (
        [7],
        [1, 1],
        [5e-324, 1e-323],
        [1.7e308] * 3,
        [1, 1e-300, 1e-300, 1],
        [1 / k for k in range(1, 99)],
    ):
        yield {"op": "choice", **common, "shape": [top], "weights": weights}
        sizes = [7 ** (k % 20) + k for k in range(len(weights))]
        yield {"op": "mixture", **common, "num": top, "sizes": sizes, "weights": weights}
    yield {"op": "mixture", **common, "num": top, "sizes": [top - 2**32, 2**32], "weights": [0.7, 0.3]}
    for dtype in FLOATS:  # for a card's vector kernels: a ragged end, and then a start inside a block
        for select in ([[0, 23, 1]], [[1, 24, 1]]):
            common = {"dtype": dtype, "seed": 9, "shape": [24], "select": select, "self_test": True}
            yield {"op": "uniform", **common, "low": -1, "high": 1}
            yield {"op": "uniform", **common, "low": -3e-4, "high": 4e-4}
            far_out = 1785 if dtype == "float64" else 169  # seeds with a draw beyond the quantile's first piece
            yield {"op": "normal", **common, "seed": far_out, "mean": 0.25, "std": 3}
    schedule = {"0": [0, 3, 0, 0.1, 2], "41": [0, 0, 0, 1, 0], "42": [0, 1, 1, 1, 1], "99": [0, 9, 0, 1, 0.5]}
    for seed, dtype in enumerate([*INTEGERS, "uint16", "uint32"]):
        common = {"dtype": dtype, "seed": seed, "self_test": dtype == "int64"}
        for inverse in (False, True):
            yield {
                "op": "shard_shuffle",
                **common,
                "sizes": [9, 0, 1, 40, 17, 0, 33, 2],
                "window": 6,
                "inverse": inverse,
            }
        yield {"op": "choice", **common, "shape": [4, 20], "weights": [k % 5 / 3 for k in range(101)], "replace": False}
        for option in ({}, {"shuffle": False}, {"counts": True}):
            yield {"op": "mixture", **common, "num": 120, "sizes": [0, 50, 9, 1, 7], "weights": schedule, **option}
    for inverse in (False, True):
        common = {"op": "shard_shuffle", "dtype": "int64", "seed": 2, "stream": 5, "inverse": inverse}
        yield {**common, "sizes": [3, 4]}
        yield {**common, "sizes": [k * k % 7 for k in range(4100)], "window": 48, "select": [[None, None, 41]]}
        yield {**common, "sizes": [2**21, 0, 5], "window": top, "select": [[-9, None, 1]]}
        for window in (1, 7, 64):
            yield {**common, "sizes": [top - 2**61 - 10**12, 0, 10**12, 2**61], "window": window, "select": far}
    common = {"dtype": "int64", "seed": 2, "stream": 5}
    for weights in ([7], [5e-324, 1e-323, 2e-308, 3e-308] * 9, [1.7e308, 1, 1e-300, 1.6e308, 5e-324] * 9):
        yield {"op": "choice", **common, "shape": [len(weights)], "weights": weights, "replace": False}
    schedule = {str(2**62 + 100 - 7**k): [k % 3, 1, k / 9] for k in range(20)} | {"0": [1, 1e-9, 0]}
    common |= {"op": "mixture", "num": top, "sizes": [10**18, 3, 10**9], "weights": schedule}
    yield {**common, "select": far}
    yield {**common, "counts": True}
    for dtype in ["bool", *FLOATS, *INTEGERS, "uint16", "uint32"]:
        value = -0.1 if dtype in FLOATS else 1 if dtype == "bool" else int(np.iinfo(dtype).max) - 1
        yield {"op": "full", "dtype": dtype, "shape": [5, 7], "value": value, "self_test": dtype in INTEGERS}
    yield from distribution_cases(top, far)


def distribution_cases(top, far):
    for seed, (dtype, (_, tiny)) in enumerate(FLOATS.items()):
        common = {"dtype": dtype, "seed": seed, "shape": [300]}
        for op in ("exponential", "gumbel", "laplace"):
            moved = {"scale": 0.3} if op == "exponential" else {"loc": -0.7, "scale": 0.3}
            for select in ([[0, 23, 1]], [[1, 24, 1]]):  # a card's vector kernel, and its other one
                yield {"op": op, **common, "scale": 3 * 2.0**tiny, "select": select, "self_test": True}
            yield {"op": op, **common, **moved, "self_test": True}
            yield {"op": op, **common, "shape": [top], "stream": 5, "select": far}
        yield {"op": "gamma", **common, "alpha": 1, "scale": 2}
        yield {"op": "gamma", **common, "alpha": 1.1, "scale": 0.3, "self_test": dtype == "float32"}
        yield {"op": "gamma", **common, "alpha": 0.01}
        yield {"op": "beta", **common, "alpha": 0.2, "beta": 3, "self_test": dtype == "float32"}
    common = {"dtype": "float64", "seed": 2, "stream": 5, "shape": [top], "select": far}
    for alpha in (5e-324, 1e-3, 0.999, 2.5, 1e9, 1e15):
        yield {"op": "gamma", **common, "alpha": alpha, "scale": 7}
    for alpha, beta in ((5e-324, 1e-323), (1e-30, 1e-30), (1e-3, 2e-3), (1, 1), (5, 0.5), (1e15, 1e-2), (1e9, 3e9)):
        yield {"op": "beta", **common, "alpha": alpha, "beta": beta}
    for rate in (0, 1e-300, 0.02, 127.99, 128, 1000.5, 1e9 + 0.7, 1e15 - 0.375, 1e15):
        yield {"op": "poisson", **common, "dtype": "int64", "rate": rate}
    for seed, dtype in enumerate([*INTEGERS, "uint16", "uint32"]):
        rate = 3.5 if "8" in dtype else 130.6
        yield {"op": "poisson", "dtype": dtype, "seed": seed, "shape": [300], "rate": rate, "self_test": seed < 3}


if __name__ == "__main__":
    for case in cases():
        array = elements(case)
        head = array[:4].astype(np.float64 if case["dtype"] in FLOATS else np.int64).tolist()
        print(json.dumps(case | {"sha256": hashlib.sha256(array.tobytes()).hexdigest(), "head": head}))
