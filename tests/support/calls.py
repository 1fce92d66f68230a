"""Hypothesis strategies for the calls of a script, as the SDK's arguments."""

from hypothesis import strategies as st

from tensorgen import DType, Profile
from tensorgen_server.profiles.catalog import FRAMEWORKS

sizes = st.integers(0, 40) | st.integers(0, 3000) | st.sampled_from([16, 624, 16384 + 5, 70_000, 140_001])
reals = st.floats(-1000, 1000).map(lambda x: round(x, 6) + 0)  # a recipe takes -0.0 as 0.0
bounds = st.tuples(reals, reals).filter(lambda pair: abs(pair[0] - pair[1]) > 1e-3).map(sorted)
_bells = st.just((0, 1)) | st.tuples(st.floats(-3, 3), st.floats(0.1, 9)).map(lambda pair: [round(x, 6) for x in pair])
_spans = st.sampled_from([1, 2, 3, 200, 256, 2**16, 2**28 - 1, 2**28, 3 * 2**30, 2**32, 2**32 + 1, 3 * 2**62])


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
        counts = draw(st.lists(st.integers(0, 9), min_size=1, max_size=40).filter(any))
        return call | {"weights": [count / sum(counts) for count in counts]}
    if op == "normal":
        mean, std = draw(_bells)
        if is_torch and dtype is DType.FLOAT64:
            call["dtype"] = "float32"
        if is_torch and draw(st.booleans()):
            call |= {"low": mean - std * draw(st.floats(0, 3)), "high": mean + std * draw(st.floats(0.9, 3))}
        return call | {"mean": mean, "std": std}
    if dtype.is_float:
        low, high = (0, 1) if (profile, dtype) == ("numpy", DType.FLOAT32) else draw(bounds)
    else:
        low = draw(st.sampled_from([0, dtype.min]) | st.integers(dtype.min, dtype.max - 1))
        high = min(low + draw(_spans | st.integers(1, 2**64)), dtype.max + profile.startswith("numpy"))
    return call | {"low": low, "high": high}


def make(target, op, **arguments):
    """The call, of a client or a generator."""
    return getattr(target, op)(**arguments)
