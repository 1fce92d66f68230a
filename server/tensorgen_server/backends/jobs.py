"""Turns a request into the job that a device is given."""

from __future__ import annotations

from tensorgen.values.requests import Request
from tensorgen_server.interface import Job, Plan
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.planning import constants_now, key_for


def job_of(request: Request, offset: int = 0, constants: Constants | None = None) -> Job:
    """Returns the job for the result from element `offset` on. Computes a native recipe's constants if not given."""
    recipe, selection, _, state = request
    if not recipe.profile.is_native:
        return Job(recipe, selection, offset, state, None)
    parameters, overlay, _ = constants or constants_now(recipe, state)
    return Job(recipe, selection, offset, state, Plan(key_for(recipe, state), parameters, overlay))
