"""Known-answer checks for values that depend on the platform's maths library, or on code that NumPy may change.

The server serves such values only if it reproduces the known answers. So a recipe has the same bytes on every replica.
"""

from __future__ import annotations

import functools
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from tensorgen.values.errors import Unsupported
from tensorgen.values.profiles import Profile
from tensorgen.values.recipes import RECIPES, Choice, Recipe
from tensorgen.values.selection import select
from tensorgen_server.interface import Job
from tensorgen_server.profiles.catalog import FRAMEWORKS

SEED = 1
SIZE = 2**16

PROBES: dict[str, list[dict[str, Any]]] = {
    "normal": [{}],
    "exponential": [{}],
    "gumbel": [{"loc": 0.3, "scale": 0.7}],
    "laplace": [{"loc": 0.3, "scale": 0.7}],
    "gamma": [{"alpha": 0.3}, {"alpha": 2.5}],
    "beta": [{"alpha": 0.2, "beta": 0.3}, {"alpha": 0.7, "beta": 5}],
    "tiny beta": [{"alpha": 1e-3, "beta": 2e-3}, {"alpha": 1e-200, "beta": 2e-200}],
    "poisson": [{"rate": 3.5}, {"rate": 20}, {"rate": 1e14}],
    "unweighted choice": [{"shape": [1000], "weights": n, "replace": False} for n in (20_000, 60_000, 2**40)],
}
"""For each case, sets of arguments that together take every branch. The last word of a case is its operation."""

ANSWERS: dict[str, str] = json.loads(Path(__file__).with_name("guards.json").read_text())
"""The SHA-256 of the frameworks' own values, by "PROFILE DTYPE CASE"."""

_TINY_BETA = 0.1
"""If one beta parameter is below this and neither is above 1, NumPy computes powers that can underflow.

The result then differs between its versions.
"""


def _case_of(recipe: Any) -> str:
    if (
        recipe.operation == "beta"
        and min(recipe.alpha, recipe.beta) < _TINY_BETA
        and max(recipe.alpha, recipe.beta) <= 1
    ):
        return "tiny beta"
    if isinstance(recipe, Choice) and isinstance(recipe.weights, int) and not recipe.replace:
        return "unweighted choice"
    return str(recipe.operation)


def _values(recipe: Recipe) -> memoryview:
    job = Job(recipe, select(recipe.shape), 0, None, None)
    cursor = FRAMEWORKS[recipe.profile].operations[recipe.operation].open(recipe, job)
    out, done = np.empty(recipe.size, recipe.dtype.dtype), 0
    while done < out.size:
        done += cursor.fill(out[done:])
    return out.data


@functools.cache
def problem_with(name: str) -> str | None:
    """Returns why this host cannot serve the values of a key of `ANSWERS`, or None if it can."""
    profile, dtype, case = name.split(" ", 2)
    kind: Any = RECIPES[case.split()[-1]]
    digest = hashlib.sha256()
    for probe in PROBES[case]:
        digest.update(_values(kind(**{"shape": SIZE} | probe, seed=SEED, dtype=dtype, profile=profile)))
    if digest.hexdigest() == ANSWERS[name]:
        return None
    cause = (
        "the maths library here" if profile == Profile.PYTHON else f"NumPy {np.__version__}, or the maths library here,"
    )
    return f"{dtype} {case} in profile {profile} is left out: {cause} gives other values than the recorded ones"


def problems() -> list[str]:
    """Returns every problem, for the log at start-up."""
    return [problem for name in ANSWERS if (problem := problem_with(name))]


def check_known_answer(recipe: Recipe) -> None:
    """Raises Unsupported if this host would give different bytes for the recipe than other hosts do."""
    name = " ".join((recipe.profile, recipe.dtype, _case_of(recipe)))  # formatting an enum takes ten times as long
    if name in ANSWERS and (problem := problem_with(name)):
        raise Unsupported(problem, field="profile")
