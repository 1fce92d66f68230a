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
import subprocess
import sys
from pathlib import Path

import numpy as np

import tensorgen
from tensorgen import (
    Bernoulli,
    Choice,
    Diagonal,
    Gpu,
    Linspace,
    Mixture,
    Normal,
    Randperm,
    Retry,
    Sampler,
    Tls,
    Uniform,
)
from tensorgen_server import LocalClient
from tests.releases.cases import PICKLED_TARGET, fetch, loader_of, outcome_of, recipe_of, torch_sampler, two_epochs
from tests.releases.surface import surface, torch_surface

EACH_NATIVE, EACH_FRAMEWORK = 60, 20
TORCH_SAMPLERS = "DistributedSampler", "unshuffled", "MixtureSampler", "WeightedSampler"
TYPED_STREAMS = 7, "7", "-1", "+7", "007", "0.0", "7.0", "1e3", "18446744073709551615", "h.0.attn", "0.weight", "", " 7"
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
    if shape and shape[0] and math.prod(shape[1:]) < 10**4 and choose.random() < 0.3:
        return {"indices": [choose.randrange(-shape[0], shape[0]) for _ in range(choose.randrange(12))]}
    return {"select": [axis(length) for length in shape]}


def varied_case(choose, operation, profile, dtype):
    is_indexed = profile == "native" or operation == "linspace" or (profile, operation) == ("jax", "uniform")
    size = choose.choice(SIZES + HUGE * is_indexed)
    shape = [size] if operation in ("linspace", "randperm", "mixture") else varied_shape(choose, size)
    first, second = choose.sample(LEVELS, 2)
    low, high = choose.choice([(0, 1), sorted((first, second)), sorted((first, second))])
    step = choose.randrange(20)
    diag = {"num": min(math.prod(shape) // (step + 1), 50), "step": step, "value": choose.choice(LEVELS)}
    bounds = choose.choice([{}, {}, {"low": -0.5}, {"high": 0.25}, {"low": 3, "high": 4}])
    weights = [choose.choice([0, 1, 3, 0.1, 1e-9, choose.random()]) for _ in range(choose.choice([1, 2, 3, 9, 40]))]
    sizes = [choose.choice([1, 2, 3] if dtype.endswith("8") else [1, 7, 100, 10**4, 10**12]) for _ in weights]
    if profile != "native" and any(weights):
        weights = [weight / sum(weights) for weight in weights]
    case = {
        "bernoulli": {"shape": shape, "p": choose.choice([0, 1, 0.5, 0.15, 1e-3, choose.random()])},
        "choice": {"shape": shape, "weights": weights},
        "mixture": {"num": size, "sizes": sizes, "weights": weights},
        "linspace": {"start": first, "stop": second, "num": size, "endpoint": choose.random() < 0.7},
        "uniform": {"shape": shape, "low": low, "high": high} | choose.choice([{}, {}, {"diag": diag}]),
        "randperm": {"n": size} | choose.choice([{}, {"inverse": True}]),
        "normal": {"shape": shape, "mean": choose.choice([0, 0.5, -3]), "std": choose.choice([1, 0.02, 9]), **bounds},
    }[operation]
    if operation != "linspace":
        case["seed"] = choose.choice([choose.randrange(100), choose.getrandbits(32), choose.getrandbits(64)])
        case |= {"stream": choose.choice([0, 1, "h.0", choose.getrandbits(64)])} if profile == "native" else {}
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
    for profile, like in ("torch-exact", None), ("numpy", np.random.default_rng([1, 2])), ("numpy-legacy", None):
        rng = client.generator(11, profile=profile) if like is None else client.generator(like=like)
        rng.normal(3)
        yield f"{profile} after a normal", rng


def restored_sampler(client, profile):
    first, second = (Sampler(client, 101, seed=7, rank=1, world_size=3, profile=profile) for _ in range(2))
    first.set_epoch(2)
    list(itertools.islice(first, 9))
    second.load_state_dict(first.state_dict())
    return second


def restored_torch_sampler(kind, client):
    first, second = (torch_sampler(kind, client) for _ in range(2))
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
    yield "inverse", Randperm(99, inverse=True, seed=3, stream="order")
    yield "bernoulli", Bernoulli((3, 9), 0.15, seed=4)
    yield "choice", Choice(20, [5, 0, 1.5], seed=4, dtype="uint16")
    yield "mixture", Mixture(50, [9, 30], [1, 2], seed=4)
    yield "normal of a key", Normal(9, seed=tensorgen.JaxKey(42).fold_in(7), profile="jax")
    yield "key", tensorgen.JaxKey(42).split(3)[1]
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


def pickles(local, objects=stored_objects):
    for name, value in objects(local):
        stored = pickle.dumps(value, 4)
        yield {"name": name, "pickle": base64.b64encode(stored).decode(), "outcome": outcome_of(stored)}


def states(local):
    for _, rng in used_generators(local):
        yield {"state": rng.state_dict(), "next": rng.randperm(12).tolist()}
    for profile in "native", "torch":
        sampler = restored_sampler(local, profile)
        yield {"state": sampler.state_dict(), "next": list(sampler)}


def stored_torch_samplers(local):
    for kind in TORCH_SAMPLERS:
        yield kind, torch_sampler(kind, tensorgen.Client(PICKLED_TARGET))
        yield f"{kind} of one rank", torch_sampler(kind, None, 1, 0)
        yield f"restored {kind}", restored_torch_sampler(kind, local)


def torch_pickles(local):
    return pickles(local, stored_torch_samplers)


def torch_states(local):
    for kind in TORCH_SAMPLERS:
        sampler = restored_torch_sampler(kind, local)
        yield {"sampler": kind, "state": sampler.state_dict(), "next": two_epochs(sampler)}


def documents(local):
    """What `to_json` writes, and streams as people type them."""
    whole = [case for case in recipes(local) if not {"select", "indices"} & set(case)]
    typed = [json.dumps({"op": "uniform", "shape": [9], "seed": 1, "stream": stream}) for stream in TYPED_STREAMS]
    for text in [recipe_of(case).to_json() for case in whole[::3]] + typed:
        yield {"text": text, "sha256": hashlib.sha256(local.fetch(tensorgen.from_json(text)).tobytes()).hexdigest()}


def export(local, folder):
    """A model with each kind of recipe, and two parts of a tensor."""
    model = {name: value for name, value in stored_objects(local) if isinstance(value, tensorgen.Recipe)}
    text = json.dumps({name: json.loads(recipe.to_json()) for name, recipe in model.items()})
    for name, arguments in {
        "model": ["export", "-"],
        "element": ["normal", "9,9", "--seed=1", "--stream=h.0", "--select=1,5"],
        "rows": ["normal", "9,9", "--seed=1", "--dtype=bf16", "--select=[[1,5]]"],
    }.items():
        command = sys.executable, "-m", "tensorgen_server", *arguments, f"--output={folder / name}.safetensors"
        subprocess.run(command, input=text.encode(), check=True)


def checkpoints(local):
    for kind, workers in itertools.product(["Sampler", *TORCH_SAMPLERS], [0, 2]):
        loader = loader_of(local, workers, kind)
        loader.sampler.set_epoch(1)
        batches = iter(loader)
        list(itertools.islice(batches, 3))
        stored = base64.b64encode(pickle.dumps(loader.state_dict(), 4)).decode()
        yield {"sampler": kind, "workers": workers, "pickle": stored, "rest": [batch.tolist() for batch in batches]}


def main(folder):
    local = LocalClient()
    folder.mkdir()
    export(local, folder)
    for record in recipes, documents, pickles, states, torch_pickles, torch_states, checkpoints:
        (folder / f"{record.__name__}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in record(local)))
    for table in surface, torch_surface:
        (folder / f"{table.__name__}.json").write_text(json.dumps(table(), indent=0, sort_keys=True) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
