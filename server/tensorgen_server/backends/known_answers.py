"""The frozen vectors of the native profile, and the self-test that a device must pass before it is used."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tensorgen.values.profiles import Gpu
from tensorgen.values.recipes import RECIPES, Diagonal, Recipe
from tensorgen.values.requests import Request
from tensorgen_server.backends.abilities import can_compute
from tensorgen_server.backends.jobs import job_of
from tensorgen_server.interface import Device

NATIVE_VECTORS = Path(__file__).with_name("native_vectors.jsonl")

_RESULTS = ("op", "select", "sha256", "head", "source", "self_test", "samples", "atol")


class WrongBytes(ValueError):
    """A device ran without an error, but gave a wrong result."""


class KnownAnswer(NamedTuple):
    """A recipe, a selection and the SHA-256 of the result's bytes."""

    recipe: Recipe
    select: Any
    sha256: str


def read_vector(vector: Mapping[str, Any]) -> KnownAnswer:
    """Parses one line of a vector file. Its `select` is a list of [start, stop, step] for each axis."""
    arguments = {key: value for key, value in vector.items() if key not in _RESULTS}
    for key, kind in (("diag", Diagonal), ("gpu", Gpu)):
        if key in arguments:
            arguments[key] = kind(**arguments[key])
    select = tuple(slice(*axis) for axis in vector["select"]) if "select" in vector else None
    return KnownAnswer(RECIPES[vector["op"]](**arguments), select, vector["sha256"])


@functools.cache
def native_answers(self_test_only: bool = False) -> list[KnownAnswer]:
    """Returns all the frozen vectors, or the small subset that runs every kernel."""
    vectors = map(json.loads, NATIVE_VECTORS.read_text().splitlines())
    return [read_vector(vector) for vector in vectors if vector.get("self_test") or not self_test_only]


def self_test(device: Device) -> None:
    """Raises unless the device gives the known bytes wherever it has a kernel."""
    for recipe, select, sha256 in native_answers(self_test_only=True):
        request = Request.of(recipe, select=select)
        if not can_compute(device, request):
            continue
        out = np.zeros(request.selection.size, recipe.dtype.dtype)
        done = 0
        cursor = device.open(job_of(request))
        try:
            while done < out.size:
                done += cursor.fill(out[done:])
        finally:
            cursor.close()
        if hashlib.sha256(out.tobytes()).hexdigest() != sha256:
            raise WrongBytes(f"wrong bytes for a {recipe.dtype} {recipe.operation}")
