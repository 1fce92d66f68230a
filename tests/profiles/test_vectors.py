"""Every recorded result of the frameworks, through a real server."""

import hashlib
import json

import pytest

import tensorgen
from tensorgen_server.backends.known_answers import read_vector
from tensorgen_server.compiler.jit import KERNELS
from tensorgen_server.profiles.catalog import FRAMEWORKS
from tensorgen_server.profiles.guards import problem_with
from tests.support.processes import ROOT


def load(*names, marks=()):
    return [
        pytest.param(json.loads(line), id=f"{name}:{number}", marks=marks)
        for name in names
        for number, line in enumerate((ROOT / f"tests/data/frameworks/{name}.jsonl").read_text().splitlines(), 1)
    ]


def sha256(array):
    return hashlib.sha256(array.reshape(-1).view("u1").data).hexdigest()


LONE_CALLS = load(*(profile.value for profile in FRAMEWORKS if profile != "paddle-accuracy"), "more-jax-key")


@pytest.mark.parametrize("vector", LONE_CALLS + load("torch-threshold", marks=pytest.mark.slow))
def test_a_call(client, vector):
    got = client.fetch(read_vector(vector).recipe)
    if "samples" in vector:
        samples = {index: got.flat[int(index)] for index in vector["samples"]}
        assert samples == pytest.approx(vector["samples"], abs=vector["atol"], rel=0)
    else:
        assert sha256(got) == vector["sha256"], (got.flat[:4], vector["head"])


@pytest.mark.parametrize("vector", load("sequences", "scripts", "more-scripts"))
def test_a_sequence_that_is_saved_and_restored_between_calls(client, local, vector):
    options = {"profile": vector["profile"], "gpu": tensorgen.Gpu(**vector["gpu"]) if "gpu" in vector else None}
    rng = client.generator(vector["seed"], **options)
    for call in vector["calls"]:
        arguments = {key: value for key, value in call.items() if key not in ("op", "sha256", "head", "source")}
        if call["op"] == "beta" and vector["profile"] == "numpy" and problem_with("numpy float64 tiny beta"):
            pytest.skip("this NumPy has another beta")
        twin = local.generator(**options)
        twin.load_state_dict(json.loads(json.dumps(rng.state_dict())))
        assert sha256(getattr(rng, call["op"])(**arguments)) == call["sha256"]
        # Whatever is selected, the sequence moves past the whole tensor.
        getattr(twin, call["op"])(**arguments, select=(..., slice(0, 0)) if arguments.get("shape") != [] else None)
        assert twin.state_dict() == rng.state_dict()


@pytest.mark.parametrize("vector", load("torch-sampler"))
def test_the_sampler_equals_distributed_sampler(client, vector):
    options = {key: vector[key] for key in ("seed", "rank", "drop_last", "profile")}
    sampler = tensorgen.Sampler(client, vector["n"], world_size=vector["world"], **options)
    sampler.set_epoch(vector["epoch"])
    indices = list(sampler)
    assert hashlib.sha256(b"".join(index.to_bytes(8, "little") for index in indices)).hexdigest() == vector["sha256"]
    assert len(sampler) == len(indices)


def test_no_call_needs_a_kernel_that_the_server_did_not_compile_at_its_start(client):
    for case in LONE_CALLS:
        recipe = read_vector(case.values[0]).recipe
        if recipe.shape and recipe.size < 10**5:
            client.fetch(recipe, select=slice(None, None, -2))
    assert {kernel.__name__: kernel.signatures for kernel in KERNELS if len(kernel.signatures) != 1} == {}
