"""Records what a release gives and stores, for later code to be held to. Run it with that release on the path:

    PYTHONPATH=RELEASE/client:RELEASE/server python -m tests.releases.record tests/data/releases/COMMIT

It uses public names alone, and needs torchdata.
"""

import base64
import hashlib
import itertools
import json
import math
import pickle
import random
import sys
from pathlib import Path

import tensorgen
from tensorgen import Diagonal, Gpu, Linspace, Normal, Randperm, Retry, Sampler, Tls, Uniform
from tensorgen_server import LocalClient
from tests.releases.cases import PICKLED_TARGET, fetch, loader_of, outcome_of
from tests.releases.surface import surface

EACH_NATIVE, EACH_FRAMEWORK = 110, 26
SIZES = 0, 1, 2, 7, 15, 16, 17, 33, 100, 1000, 1025, 4096, 4097, 20_001, 70_001, 300_007
HUGE = 2**31 + 5, 10**12, 2**63 - 1
LEVELS = 0, -0.0, 1, -1, 2, 0.1, -0.3, 2.5, 100, -77, 1e-5, 1e-40, 5e-324, 6e4, -3e38, 1e300, 2**28, 2**53 + 1, -(2**63)


def varied_shape(choose, size):
    rows = choose.choice([1, 2, 3, 10])
    return choose.choice([[size], [size], [rows, size // rows], [rows, 1, size // rows], []])


def varied_selection(choose, shape):
    def axis(length):
        start, count = choose.randrange(length + 1), choose.choice([1, 5, 300, 3000])
        step = choose.choice([1, 1, 2, 7, -1, -3, max(length // 50, 1)])
        return [start, max(start + count * step, 0), step]

    if math.prod(shape) < 10**6 and (not shape or choose.random() < 0.5):
        return {}
    if len(shape) == 1 and shape[0] and choose.random() < 0.3:
        return {"indices": [choose.randrange(-shape[0], shape[0]) for _ in range(choose.randrange(12))]}
    return {"select": [axis(length) for length in shape]}


def varied_case(choose, operation, profile, dtype):
    is_indexed = profile == "native" or operation == "linspace" or (profile, operation) == ("jax", "uniform")
    size = choose.choice(SIZES + HUGE * is_indexed)
    shape = [size] if operation in ("linspace", "randperm") else varied_shape(choose, size)
    first, second = choose.sample(LEVELS, 2)
    low, high = choose.choice([(0, 1), sorted((first, second)), sorted((first, second))])
    step = choose.randrange(20)
    diag = {"num": min(math.prod(shape) // (step + 1), 50), "step": step, "value": choose.choice(LEVELS)}
    bounds = choose.choice([{}, {}, {"low": -0.5}, {"high": 0.25}, {"low": 3, "high": 4}])
    case = {
        "linspace": {"start": first, "stop": second, "num": size, "endpoint": choose.random() < 0.7},
        "uniform": {"shape": shape, "low": low, "high": high} | choose.choice([{}, {}, {"diag": diag}]),
        "randperm": {"n": size},
        "normal": {"shape": shape, "mean": choose.choice([0, 0.5, -3]), "std": choose.choice([1, 0.02, 9]), **bounds},
    }[operation]
    if operation != "linspace":
        case["seed"] = choose.choice([choose.randrange(100), choose.getrandbits(32), choose.getrandbits(64)])
        case |= {"stream": choose.choice([0, 1, choose.getrandbits(64)])} if profile == "native" else {}
    if profile == "torch-cuda":
        case["gpu"] = choose.choice([{"sm_count": 132, "threads_per_sm": 2048}, {"sm_count": 2, "threads_per_sm": 512}])
    return {"op": operation, "profile": profile, "dtype": dtype, **case, **varied_selection(choose, shape)}


def recipes(client):
    choose = random.Random(0)
    for (operation, profile), dtypes in client.devices()[0].kernels.items():
        for dtype in itertools.islice(itertools.cycle(dtypes), EACH_NATIVE if profile == "native" else EACH_FRAMEWORK):
            while True:
                case = varied_case(choose, operation, profile.value, dtype.value)
                try:
                    result = fetch(client, case)
                except tensorgen.TensorgenError:
                    continue
                if result.size > 3 or choose.random() < 0.1:
                    yield case | {"sha256": hashlib.sha256(result.tobytes()).hexdigest()}
                    break


def used_generators(client):
    for profile in "native", "torch", "torch-cuda", "paddle", "paddle-accuracy", "numpy", "numpy-legacy":
        rng = client.generator(11, profile=profile, gpu=Gpu(132, 2048) if profile == "torch-cuda" else None)
        rng.randperm(51)
        if profile == "torch":
            rng.normal(3)  # leaves a spare
        yield profile, rng


def restored_sampler(client, profile):
    first, second = (Sampler(client, 101, seed=7, rank=1, world_size=3, profile=profile) for _ in range(2))
    first.set_epoch(2)
    list(itertools.islice(first, 9))
    second.load_state_dict(first.state_dict())
    return second


def stored_objects(local):
    remote = tensorgen.Client(PICKLED_TARGET, timeout=60, token="secret", retry=Retry(3, 0.1, 1))
    yield "linspace", Linspace(1, -0.0, 9, profile="numpy")
    yield "uniform", Uniform((4, 4), -1, 2**53 + 1, diag=Diagonal(4, 4, 2), seed=1, stream=2, dtype="int64")
    yield "randperm", Randperm(99, seed=3, profile="torch-cuda", gpu=Gpu(132, 2048))
    yield "normal", Normal(33, 1, 2, low=-1, seed=4, dtype="bfloat16")
    yield "async client", tensorgen.AsyncClient(PICKLED_TARGET)
    yield "local client with settings", LocalClient(device="numpy", threads=1, max_memory=1000, max_skip=10)
    for name, client in ("client", remote), ("local client", local):
        yield name, client
        yield f"lazy tensor of a {name}", client.lazy(Uniform((10**6, 10**6), seed=5))
        yield f"generator of a {name}", client.generator(6, profile="torch")
        yield f"sampler of a {name}", Sampler(client, 50, seed=7, rank=1, world_size=4, drop_last=True)
    for profile in "native", "torch":
        yield f"restored {profile} sampler", restored_sampler(local, profile)
    for profile, rng in used_generators(local):
        yield f"used {profile} generator", rng
    yield "error", tensorgen.ResourceExhausted("why", field="n", retry_after=1.0).in_batch(3)
    yield "header", local.stream(Uniform((2, 3), seed=8)).header
    yield "device", tensorgen.DeviceInfo("a", "b", {("uniform", tensorgen.Profile.JAX): (tensorgen.DType.INT8,)})
    yield "tls", Tls(b"ca", b"cert", b"key", "name")


def pickles(local):
    for name, value in stored_objects(local):
        stored = pickle.dumps(value, 4)
        yield {"name": name, "pickle": base64.b64encode(stored).decode(), "outcome": outcome_of(stored)}


def states(local):
    for _, rng in used_generators(local):
        yield {"state": rng.state_dict(), "next": rng.randperm(12).tolist()}
    for profile in "native", "torch":
        sampler = restored_sampler(local, profile)
        yield {"state": sampler.state_dict(), "next": list(sampler)}


def checkpoints(local):
    for workers in 0, 2:
        loader = loader_of(local, workers)
        loader.sampler.set_epoch(1)
        batches = iter(loader)
        list(itertools.islice(batches, 3))
        stored = base64.b64encode(pickle.dumps(loader.state_dict(), 4)).decode()
        yield {"workers": workers, "pickle": stored, "rest": [batch.tolist() for batch in batches]}


def main(folder):
    local = LocalClient()
    for record in recipes, pickles, states, checkpoints:
        (folder / f"{record.__name__}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in record(local)))
    (folder / "surface.json").write_text(json.dumps(surface(), indent=0, sort_keys=True) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
