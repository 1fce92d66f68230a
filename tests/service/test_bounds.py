"""Whatever the shape of a request, each step is short, and memory is admitted before it is taken."""

import contextlib
import gzip
import itertools

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tensorgen import Profile, TensorgenError
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.recipes import RECIPES
from tensorgen.values.requests import CHUNK_BYTES, MAX_BATCH
from tensorgen.wire.schema import PROFILES
from tensorgen_server.bits import twisters
from tensorgen_server.engine import task
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.limits import Reservation
from tensorgen_server.service.grpc import lists
from tensorgen_server.settings import Settings
from tests.support.meter import Meter
from tests.support.raw import length_delimited

MOST_CALLS = 25_000
"""Of Python and C functions in one step: a few for each item of the longest batch, and some milliseconds in all."""
MOST_KERNEL_BYTES = 2**25
"""That kernels write in one step: about 3 ms of a twister."""
SLOT_BYTES = 2 * CHUNK_BYTES + 2**17
"""What a call may hold beside the message on the wire: the next chunk, a small request, and a step's scratch."""

SIZES = st.sampled_from([1, 7, 2**10, 2**15, 2**18, 2**21, 2**26, 2**34, 2**62])
COUNTS = st.sampled_from([1, 2, 40, 700, 4096])
DTYPES = st.sampled_from([pb.DTYPE_UNSPECIFIED] * 3 + [pb.DTYPE_FLOAT16, pb.DTYPE_FLOAT64, pb.DTYPE_INT64])


@pytest.fixture(scope="module")
def engine():
    engine = Engine(Settings.checked(backends="cpu", threads=1, max_memory="128MiB", max_skip=10**15))
    engine.registry.warm_up()
    with contextlib.closing(engine):
        yield engine


def index_list(size, count, is_sorted):
    values = np.random.default_rng(count).integers(0, size, count)
    indices = pb.IndexList.FromString(length_delimited(0x0A, (np.sort(values) if is_sorted else values).tobytes()))
    return pb.Selection(indices=indices)


@st.composite
def shapes_and_selections(draw, is_flat):
    size, kind = draw(SIZES), draw(st.sampled_from(["whole", "slice", "list", "rows", "column", "axes"]))
    if kind == "slice":
        step = draw(st.sampled_from([1, 2, -1, 1000, 20_000, -(2**20)]))
        return [size], {"axes": [{"slice": {"start": size // 2, "step": step}}]}
    if kind == "list":
        return [size], index_list(size, draw(st.sampled_from([3, 2**12, 2**17, 2**19])), draw(st.booleans()))
    if kind == "rows" and not is_flat:
        size = min(size, 2**40)
        return [size, draw(st.sampled_from([2, 2**20]))], index_list(size, 2**12, draw(st.booleans()))
    if kind == "column" and not is_flat:
        return [min(size, 2**40), draw(st.sampled_from([2, 16_000, 2**20]))], {"axes": [{"slice": {}}, {"index": 0}]}
    if kind == "axes" and not is_flat:
        return [3] * 32, {"axes": [{"slice": {"step": draw(st.sampled_from([2, -2]))}}] * 16 + [{"index": 1}] * 16}
    return [size], None


@st.composite
def items(draw):
    """A function from a number to a batch item, which differs with the number."""
    operation = draw(st.sampled_from(["uniform", *RECIPES]))
    shape, selection = draw(
        shapes_and_selections(is_flat=operation in ("randperm", "linspace", "mixture", "shard_shuffle"))
    )
    ones = [1] * draw(st.sampled_from([2, 900, 12_000, 100_000]))
    profile = draw(st.just(Profile.NATIVE) | st.sampled_from(list(Profile)))
    common = {"profile": PROFILES[profile], "dtype": draw(DTYPES), "selection": selection}
    if profile.endswith("cuda"):
        common["gpu"] = {"sm_count": 132, "threads_per_sm": 2048}
    end, is_truncated = draw(st.sampled_from([9.0, 6e4, 1e308])), draw(st.booleans())
    own = {
        "uniform": lambda k: {"shape": shape, "seed": 1, "high": 2 + k},
        "normal": lambda k: {
            "shape": shape,
            "seed": 1,
            "std": 1 + k,
            **({"low": -2, "high": 3} if is_truncated else {}),
        },
        "randperm": lambda k: {"n": shape[0] + k, "seed": 1},
        "linspace": lambda k: {"start": -end / (k + 1), "stop": end, "num": shape[0]},
        "full": lambda k: {"shape": shape, "value": k},
        **dict.fromkeys(("exponential", "gumbel", "laplace"), lambda k: {"shape": shape, "seed": 1, "scale": 1 + k}),
        "gamma": lambda k: {"shape": shape, "seed": 1, "alpha": 0.5 + k},
        "beta": lambda k: {"shape": shape, "seed": 1, "alpha": 0.5 + k, "beta": 0.5},
        "poisson": lambda k: {"shape": shape, "seed": 1, "rate": 100 + k / 64},
        "bernoulli": lambda k: {"shape": shape, "seed": 1, "p": 1 / (k + 3)},
        "choice": lambda k: {"shape": shape, "seed": 1, "weights": [k, *ones]},
        "mixture": lambda k: {"num": shape[0], "seed": 1, "weights": [k, *ones[1:]], "sizes": ones},
        "shard_shuffle": lambda k: {"seed": 1, "window": k + 1, "sizes": [shape[0], *ones[1:]]},
    }[operation]
    return lambda k: pb.BatchItem(**{operation: common | own(k)})


@st.composite
def calls(draw):
    make, kind = draw(items()), draw(st.sampled_from(["lone", "generator", "seeds", "items"]))
    first = make(0)
    operation = first.WhichOneof("request")
    if kind == "seeds" and operation not in ("linspace", "full"):
        first.seeds.extend(range(1, draw(COUNTS) + 1))
        method, message = "Batch", pb.BatchRequest(items=[first])
    elif kind == "items":
        count = min(draw(COUNTS), 2**23 // first.ByteSize())
        method, message = "Batch", pb.BatchRequest(items=map(make, range(count)))
    else:
        method, message = RECIPES[operation].rpc, getattr(first, operation)
        if kind == "generator" and operation not in ("linspace", "full"):
            message.generator.version = 1
        if method == "Generate":
            message = pb.FetchRequest(**{operation: message})
    raw = message.SerializeToString()
    return Shown((method, gzip.compress(raw, 1) if draw(st.integers(0, 5)) == 5 else raw))


class Shown(tuple):
    """A method and its request, which a failure prints in short."""

    def __repr__(self):
        return f"{self[0]} of {len(self[1]):,} bytes: {self[1][:120]!r}"


def measured(engine, method, raw, max_steps=400):
    meter = Meter(engine.limits, max_steps)
    with contextlib.suppress(TensorgenError):
        meter.run(engine, method, raw)
    assert engine.limits.memory.taken == 0
    return meter


def check(meter):
    assert meter.most_calls <= MOST_CALLS
    assert meter.most_kernel_bytes <= MOST_KERNEL_BYTES
    assert meter.most_unadmitted <= SLOT_BYTES


def unreplaced(count, **population):
    request = pb.ChoiceRequest(shape=[count], replace=False, profile="PROFILE_NUMPY", seed=1, **population)
    return Shown(("Choice", request.SerializeToString()))


def batch(*items):
    return Shown(("Batch", pb.BatchRequest(items=items).SerializeToString()))


FAR = {"shape": [2**30], "profile": "PROFILE_TORCH", "seed": 1, "selection": {"axes": [{"index": -1}]}}
SPREAD = {"axes": [{"slice": {"step": 2**21}}]}
HELD = {"n": 2**21, "profile": "PROFILE_TORCH", "seed": 1}
MANY_WEIGHTS = {"shape": [2**30], "weights": [1] * 2**20}
EMPTY_AXES = Shown(("Uniform", pb.UniformRequest(selection={"axes": [{}] * 2**18}).SerializeToString()))


@settings(max_examples=80)
@given(call=calls())
@example(call=batch({"uniform": FAR}))
@example(call=batch({"normal": FAR | {"profile": "PROFILE_NUMPY"}}))
@example(call=batch({"normal": FAR | {"profile": "PROFILE_TORCH_EXACT", "low": 0.5, "selection": SPREAD}}))
@example(call=batch({"randperm": HELD}))
@example(call=batch({"choice": MANY_WEIGHTS | {"profile": "PROFILE_NUMPY"}}))
@example(call=batch({"choice": MANY_WEIGHTS}))
@example(call=batch({"mixture": {"num": 2**30, "weights": [1] * 10**5, "sizes": [9] * 10**5}}))
@example(call=Shown(("Choice", (b"\x11" + bytes(7) + b"\x40") * 2**16)))
@example(call=batch({"choice": MANY_WEIGHTS | {"shape": [2**20], "replace": False}}))
@example(call=batch({"mixture": {"num": 2**30, "weights": [1] * 10**5, "sizes": [9] * 100, "starts": range(1000)}}))
@example(call=batch({"mixture": {"num": 2**30, "weights": [1] * 10**5, "sizes": [9] * 10**5, "counts": True}}))
@example(call=batch({"shard_shuffle": {"sizes": [9] * 10**6, "inverse": True}}))
@example(call=batch({"shard_shuffle": {"sizes": [2**30], "window": 2**40}}))
@example(call=EMPTY_AXES)
@example(call=unreplaced(2**21, n=2**40))
@example(call=unreplaced(2**21, n=2**24))
@example(call=unreplaced(2**18, weights=range(1, 2**20)))
@example(call=Shown(("Batch", b"\x0a\x00" * 2**22)))
@example(call=Shown(("Uniform", pb.UniformRequest(shape=[1] * 2**20).SerializeToString())))
@example(call=Shown(("Uniform", pb.UniformRequest(seed=1).SerializeToString() * 2**18)))
def test_any_request(engine, call):
    check(measured(engine, *call))


@pytest.mark.parametrize(
    "make",
    [
        lambda k: {"uniform": {"shape": [1] * 32, "high": 2 + k, "seed": k, "diag": {"num": 1}}},
        lambda k: {"uniform": {"shape": [3] * 32, "seed": k, "selection": {"axes": [{"slice": {"stop": 1}}] * 32}}},
        lambda k: {"linspace": {"start": 1, "stop": 2**20 + k, "num": 2**20, "selection": {"axes": [{"index": 0}]}}},
        lambda k: {"uniform": {"shape": [2], "high": 2 + k, "profile": "PROFILE_TORCH"}},
    ],
)
def test_all_that_a_batch_keeps_for_its_items_is_admitted(engine, make):
    meter = measured(engine, *batch(*map(make, range(400))), max_steps=10**6)
    check(meter)
    assert meter.has_ended
    assert meter.most_unadmitted <= 2**20 + 2**17  # what a slot covers of a request, and the answer


@pytest.mark.parametrize(
    "make",
    [
        lambda k: {"randperm": {"n": k}},
        lambda k: {"uniform": {"selection": {"axes": [{"new_axis": True}] * k}}},
        lambda k: {"linspace": {"start": -(2.0**-170), "stop": 0.1 + k, "num": 2**14, "dtype": "DTYPE_FLOAT64"}},
        lambda k: {"linspace": {"start": -0.3, "stop": 0.1 + k, "num": 2**14, "dtype": "DTYPE_FLOAT64"}},
    ],
)
def test_the_most_that_a_short_request_can_ask_is_short_steps(engine, make):
    batches = (batch(*map(make, range(count))) for count in itertools.count())
    *_, longest = itertools.takewhile(lambda call: len(call[1]) <= 512, batches)
    for call in (longest, ("Fetch", pb.FetchRequest(**make(1)).SerializeToString())):
        meter = measured(engine, *call)
        check(meter)
        assert meter.steps or meter.has_ended


def test_the_longest_batch_is_short_steps_to_its_end(engine):
    meter = measured(engine, *batch(*[{"uniform": {"seed": 1}}] * MAX_BATCH), max_steps=10**6)
    check(meter)
    assert meter.has_ended


@pytest.mark.parametrize(
    ("owner", "name", "value", "call"),
    [
        (twisters, "SHORTEST_JUMP", 2**31, batch({"uniform": FAR})),
        (Reservation, "hold_cursor", lambda *_: None, batch({"randperm": HELD})),
        (task, "table_bytes", lambda _: 0, batch({"choice": MANY_WEIGHTS})),
        (lists, "FIELDS_PER_STEP", 2**30, EMPTY_AXES),
    ],
)
def test_a_long_step_or_unadmitted_memory_is_noticed(engine, monkeypatch, owner, name, value, call):
    monkeypatch.setattr(owner, name, value)
    meter = measured(engine, *call, max_steps=90)
    with pytest.raises(AssertionError):
        check(meter)
