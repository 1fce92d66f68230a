"""Imported by the process that replicas are forked from, so that each starts in a tenth of the time."""

import tensorgen_server.service.lifecycle  # noqa: F401
from tensorgen_server.backends.registry import Registry

Registry(backends=["cpu"]).warm_up()
