"""Records scripts from the installed frameworks: python -m tests.profiles.record. tensorgen computes none of it."""

import hashlib
import json
from importlib.metadata import version

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support.calls import calls
from tests.support.frameworks import draw, draw_jax, seeded
from tests.support.processes import ROOT

DATA = ROOT / "tests/data/frameworks"
SIZES = st.sampled_from([1, 3, 15, 16, 17, 625, 5003, 140_001])
BOUND = 300**-0.5
MODEL = [  # nn.Linear(300, 200), nn.Embedding(1000, 77) and three latents
    {"op": "uniform", "dtype": "float32", "shape": [200, 300], "low": -BOUND, "high": BOUND},
    {"op": "uniform", "dtype": "float32", "shape": [200], "low": -BOUND, "high": BOUND},
    {"op": "normal", "dtype": "float32", "shape": [1000, 77]},
    *({"op": "normal", "dtype": dtype, "shape": [1, 4, 64, 64]} for dtype in ("float32", "float16", "bfloat16")),
]


def examples(strategy, count):
    found = []

    @settings(
        max_examples=4 * count, derandomize=True, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found[3::4]  # neighbours are alike


def result(array, package):
    digest = hashlib.sha256(array.tobytes()).hexdigest()
    return {"sha256": digest, "head": array.flat[:4].tolist(), "source": f"{package} {version(package)}"}


def script(profile, seed, steps):
    generator, package = seeded(profile, seed), profile.split("-")[0]
    return {"profile": profile, "seed": seed, "calls": [c | result(draw(generator, **c), package) for c in steps]}


def write(name, rows):
    (DATA / f"{name}.jsonl").write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


def main():
    scripts = [script("torch-exact", 42, MODEL)]
    for profile in ("torch-exact", "numpy", "numpy-legacy"):
        sequences = examples(st.lists(calls(profile, SIZES), min_size=6, max_size=6), 15)
        scripts += [script(profile, 1000 + number, steps) for number, steps in enumerate(sequences)]
    write("scripts", scripts)
    lone = [call for call in examples(calls("torch-exact", SIZES), 120) if call["op"] == "normal"]
    rows = [script("torch-exact", seed, [call])["calls"][0] for seed, call in enumerate(lone)]
    write("torch-exact", [{"profile": "torch-exact", "seed": seed} | row for seed, row in enumerate(rows)])
    keyed = [(0x9E3779B97F4A7C15 * at % 2**64, call) for at, call in enumerate(examples(calls("jax-key", SIZES), 70))]
    rows = [{"seed": key} | call | result(draw_jax(divmod(key, 2**32), **call), "jax") for key, call in keyed]
    write("jax-key", [{"profile": "jax-key"} | row for row in rows])


if __name__ == "__main__":
    main()
