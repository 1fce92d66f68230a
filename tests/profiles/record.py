"""Records results of the installed frameworks: python -m tests.profiles.record NAME... tensorgen computes none of it.

A name is `more-scripts`, or for lone calls PROFILE or more-PROFILE. A file that exists is frozen, and is not written.
"""

import hashlib
import json
import platform
import sys
from importlib.metadata import version
from pathlib import Path

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tensorgen_server.profiles.catalog import FRAMEWORKS
from tensorgen_server.profiles.guards import PROBES, SEED, SIZE
from tests.support.calls import calls
from tests.support.frameworks import draw, draw_jax, seeded

DATA = Path(__file__).parents[1] / "data/frameworks"
SIZES = st.sampled_from([1, 3, 15, 16, 17, 625, 5003, 140_001])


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


def result(array, profile):
    package = profile.split("-")[0]
    source = f"{package} {platform.python_version() if package == 'python' else version(package)}"
    return {"sha256": hashlib.sha256(array.tobytes()).hexdigest(), "head": array.flat[:4].tolist(), "source": source}


def scripts():
    for profile in ("torch-exact", "numpy", "numpy-legacy", "python"):
        for seed, steps in enumerate(examples(st.lists(calls(profile, SIZES), min_size=8, max_size=8), 15), 2000):
            generator = seeded(profile, seed)
            yield {
                "profile": profile,
                "seed": seed,
                "calls": [c | result(draw(generator, **c), profile) for c in steps],
            }


def lone_calls(profile):
    for at, call in enumerate(examples(calls(profile, SIZES), 90)):
        seed = 0x9E3779B97F4A7C15 * at % (2**32 if profile.startswith("jax") and "key" not in profile else 2**64)
        array = draw_jax(divmod(seed, 2**32), **call) if "jax" in profile else draw(seeded(profile, seed), **call)
        yield {"profile": profile, "seed": seed} | call | result(array, profile)


def guard_answers():
    """What `guards.json` holds."""
    answers = {}
    for profile in ("numpy", "numpy-legacy", "python"):
        for case, probes in PROBES.items():
            op = case.split()[-1]
            if op not in FRAMEWORKS[profile].operations or (op == "choice" and profile != "numpy"):
                continue
            for dtype in FRAMEWORKS[profile].operations[op].dtypes:
                arrays = (
                    draw(seeded(profile, SEED), op, dtype=dtype.value, **{"shape": [SIZE]} | probe) for probe in probes
                )
                answers[f"{profile} {dtype} {case}"] = hashlib.sha256(b"".join(a.tobytes() for a in arrays)).hexdigest()
    return answers


if __name__ == "__main__":
    for name in sys.argv[1:]:
        rows = scripts() if name == "more-scripts" else lone_calls(name.removeprefix("more-"))
        text = "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
        with (DATA / f"{name}.jsonl").open("x") as file:
            file.write(text)
