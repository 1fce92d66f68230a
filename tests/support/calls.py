"""Hypothesis strategies for the calls of a script, as the SDK's arguments."""

from hypothesis import strategies as st

from tensorgen import DType, Profile
from tensorgen_server.profiles.catalog import FRAMEWORKS
from tensorgen_server.profiles.guards import problem_with

sizes = st.integers(0, 40) | st.integers(0, 3000) | st.sampled_from([16, 624, 16384 + 5, 70_000, 140_001])
reals = st.floats(-1000, 1000).map(lambda x: round(x, 6) + 0)  # a recipe takes -0.0 as 0.0
bounds = st.tuples(reals, reals).filter(lambda pair: abs(pair[0] - pair[1]) > 1e-3).map(sorted)
_bells = st.just((0, 1)) | st.tuples(st.floats(-3, 3), st.floats(0.1, 9)).map(lambda pair: [round(x, 6) for x in pair])
_spans = st.sampled_from([1, 2, 3, 200, 256, 2**16, 2**28 - 1, 2**28, 3 * 2**30, 2**32, 2**32 + 1, 3 * 2**62])
_scales = st.just(1) | st.floats(0.01, 90).map(lambda rate: 1 / rate)  # torch takes the rate
_alphas = st.sampled_from([1e-200, 1e-3, 0.2, 1, 1e9]) | st.floats(0.01, 2) | st.floats(1, 99)
_OWN = {
    "bernoulli": {"p": st.floats(0, 1)},
    "exponential": {"scale": _scales},
    "gumbel": {"loc": st.just(0) | reals, "scale": _scales},
    "laplace": {"loc": reals, "scale": _scales},
    "gamma": {"alpha": _alphas, "scale": _scales},
    "beta": {"alpha": _alphas, "beta": _alphas},
    "poisson": {"rate": st.floats(0, 30) | st.floats(0, 1e15)},
}

USUAL = {
    "gamma": {"alpha": 0.7},
    "beta": {"alpha": 2, "beta": 0.5},
    "poisson": {"rate": 12},
    "choice": {"weights": [1, 0, 2, 3]},
}
"""Arguments for the operations that need more than a shape."""


def _choice(draw, profile, size):
    counts = draw(st.lists(st.integers(0, 9), min_size=1, max_size=40).filter(any))
    weights = [count / sum(counts) for count in counts]
    if profile == "torch-exact":
        dtype = draw(st.sampled_from(["float32", "float64"]))
        return {"shape": [draw(st.sampled_from([1, size + 1]))], "weights": weights, "weights_dtype": dtype}
    if profile == "python":
        return {"weights": draw(st.sampled_from([counts, weights]))}
    way = draw(st.sampled_from(["weighted", "weighted once", "unweighted", "unweighted once"]))
    if way == "weighted once":
        return {"shape": [min(size, sum(map(bool, counts)))], "weights": weights, "replace": False}
    n = size + draw(st.sampled_from([1, 100, 60 * size + 10_001 if size < 9000 else 2]))
    return {"weights": weights} if way == "weighted" else {"weights": n, "replace": way == "unweighted"}


@st.composite
def calls(draw, profile, sizes=sizes):
    """Any call that the profile has bit for bit."""
    operations = FRAMEWORKS[Profile(profile)].operations
    op = draw(st.sampled_from([name for name in operations if name != "linspace"]))
    dtype, size, is_torch = draw(st.sampled_from(operations[op].dtypes)), draw(sizes), profile.startswith("torch")
    if op == "randperm":
        return {"op": op, "dtype": "int64" if is_torch else dtype.value, "n": size}
    call = {"op": op, "dtype": dtype.value, "shape": [size]}
    if op == "choice":
        return call | _choice(draw, profile, size)
    if op in _OWN:
        own = draw(st.fixed_dictionaries(_OWN[op]))
        is_left_out = op == "beta" and profile == "numpy" and problem_with("numpy float64 tiny beta")  # by an old NumPy
        return call | ({name: max(value, 0.1) for name, value in own.items()} if is_left_out else own)
    if op == "normal":
        mean, std = draw(_bells)
        if is_torch and dtype is DType.FLOAT64:
            call["dtype"] = "float32"
        if operations[op].options and draw(st.booleans()):
            call |= {"low": mean - std * draw(st.floats(0, 3)), "high": mean + std * draw(st.floats(0.9, 3))}
        return call | {"mean": mean, "std": std}
    if dtype.is_float:
        low, high = (0, 1) if (profile, dtype) == ("numpy", DType.FLOAT32) else draw(bounds)
    else:
        low = draw(st.sampled_from([0, dtype.min]) | st.integers(dtype.min, dtype.max - 1))
        high = min(low + draw(_spans | st.integers(1, 2**64)), dtype.max + profile.startswith(("numpy", "python")))
    return call | {"low": low, "high": high}


def make(target, op, **arguments):
    """The call, of a client or a generator."""
    return getattr(target, op)(**arguments)
