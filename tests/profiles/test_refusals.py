"""What a profile lacks, and what would be garbage in its framework."""

import pytest

from tensorgen import Diagonal, Gpu, InvalidArgument, ResourceExhausted, Uniform, Unsupported

H200 = {"profile": "torch-cuda", "gpu": Gpu(132, 2048)}


@pytest.mark.parametrize(
    ("name", "arguments", "options", "kind", "message"),
    [
        ("linspace", (0, 1, 3), {"profile": "jax"}, Unsupported, "jax has uniform, randperm"),
        ("bernoulli", (3,), {"profile": "numpy"}, Unsupported, "numpy has linspace, uniform, randperm"),
        ("normal", (3,), {"profile": "numpy-legacy", "dtype": "float32"}, Unsupported, "one of float64"),
        ("normal", (3,), {"profile": "jax", "dtype": "float64"}, Unsupported, "one of float16, bfloat16, float32"),
        ("normal", (3,), {"profile": "numpy", "low": 0}, Unsupported, "native, torch-exact"),
        ("normal", (3,), {"profile": "torch-exact", "low": 1}, Unsupported, "more than 0.3 of the mass"),
        ("normal", (3, 0, 0), {"profile": "torch-exact", "low": -1}, InvalidArgument, "std=0"),
        ("normal", (3, 0, 1e38), {"profile": "jax"}, InvalidArgument, "std="),
        ("uniform", (3, 5, 5), {"profile": "numpy", "dtype": "int8"}, InvalidArgument, "high=5"),
        ("uniform", (3, 0, 257), {"profile": "jax", "dtype": "uint8"}, InvalidArgument, "high=257"),
        ("choice", (3, [1e308, 1e308]), {"profile": "numpy"}, InvalidArgument, "sum fits float64"),
        ("uniform", (3,), {"profile": "numpy", "dtype": "float16"}, Unsupported, "one of float32, float64"),
        ("uniform", (3, 0, 2), {"profile": "numpy", "dtype": "float32"}, Unsupported, "0 to 1 for float32"),
        ("uniform", (3,), {"profile": "torch", "stream": 1}, Unsupported, "only native has streams"),
        ("uniform", (3,), {"profile": "torch", "diag": Diagonal(1, 1)}, Unsupported, "native, paddle, paddle-op"),
        ("linspace", (0, 1, 3), {"profile": "torch", "endpoint": False}, Unsupported, "native, numpy, numpy-legacy"),
        ("normal", (3,), {"profile": "torch", "high": 2}, Unsupported, "high=2.0"),
        ("normal", (3,), H200 | {"dtype": "float64"}, Unsupported, "one of float32"),
        ("uniform", (2**29,), H200 | {"select": 0}, Unsupported, "under 2 GiB"),
        ("uniform", (3,), {"profile": "torch-cuda"}, InvalidArgument, "gpu=None"),
        ("uniform", (3,), {"gpu": Gpu(1, 256)}, InvalidArgument, "None outside profile torch-cuda"),
        ("uniform", (3,), {"profile": "paddle-op", "seed": 0}, InvalidArgument, "use profile='paddle'"),
        ("uniform", (3,), {"profile": "numpy-legacy", "seed": 2**32}, InvalidArgument, "0 to 4294967295"),
        ("uniform", (3, 2, 1), {"profile": "torch"}, InvalidArgument, "at least low"),
        ("uniform", (3, 2, 1), {"profile": "numpy"}, InvalidArgument, "at least low"),
        ("uniform", (3, -3e38, 3e38), {"profile": "torch"}, InvalidArgument, "distance"),
        ("uniform", (3, -3e38, 3e38), {"profile": "paddle"}, InvalidArgument, "distance"),
        ("uniform", (3, -6e4, 6e4), {"profile": "jax", "dtype": "float16"}, InvalidArgument, "distance"),
        ("uniform", (3, 0, 1e39), {"profile": "paddle", "dtype": "float64"}, InvalidArgument, "range of float32"),
        ("uniform", (9,), {"profile": "paddle", "diag": Diagonal(65537, 65535)}, InvalidArgument, "diag.num"),
        ("randperm", (258,), {"profile": "torch", "dtype": "bfloat16"}, InvalidArgument, "at most 257"),
        ("randperm", (2**24 + 2,), {"profile": "paddle", "dtype": "float32"}, InvalidArgument, "repeat"),
        ("linspace", (0, 1, 65521), {"profile": "torch", "dtype": "float16"}, InvalidArgument, "at most 65520"),
        ("linspace", (-1, 1, 3), {"profile": "torch", "dtype": "uint8"}, InvalidArgument, "range of uint8"),
        ("linspace", (0, 2**63 - 1, 4), {"profile": "torch", "dtype": "int64"}, InvalidArgument, "stays inside int64"),
        ("linspace", (0, 2**63 - 1, 4), {"profile": "numpy", "dtype": "int64"}, InvalidArgument, "range of int64"),
        ("linspace", (-1e308, 1e308, 3), {"profile": "numpy"}, InvalidArgument, "distance"),
        ("linspace", (-2e9, 2e9, 3), {"profile": "paddle-cuda", "dtype": "int32"}, InvalidArgument, "distance"),
        ("randperm", (10**12,), {"profile": "torch", "select": 0}, ResourceExhausted, "--max-memory"),
        ("normal", (10**12,), {"profile": "numpy", "select": -1}, ResourceExhausted, "--max-skip"),
    ],
)
def test_a_refusal_names_its_cause(either, name, arguments, options, kind, message):
    with pytest.raises(kind, match=message):
        getattr(either, name)(*arguments, **options)


@pytest.mark.parametrize("profile", ["jax", "jax-key", "paddle-op", "paddle-cuda"])
def test_a_profile_without_successive_calls_has_no_generator(client, profile):
    with pytest.raises(Unsupported, match="one of native, torch"):
        client.generator(1, profile=profile)


def test_a_drawn_seed_is_one_that_the_framework_takes():
    for _ in range(50):
        assert 0 < Uniform(1, profile="paddle-op").seed < 2**31
        assert Uniform(1, profile="numpy-legacy").seed < 2**32
