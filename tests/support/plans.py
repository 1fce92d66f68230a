"""A native recipe's plan, as a device receives it."""

from tensorgen.values.requests import Request
from tensorgen_server.backends.jobs import job_of


def plan_of(recipe):
    return job_of(Request.of(recipe)).native_plan
