"""Fixtures for the tests of the service."""

import pytest

from tensorgen_server.cache import BoundedCache
from tensorgen_server.service import plans


@pytest.fixture
def empty_plan_cache(monkeypatch):
    """One that earlier tests have filled could start afresh in the middle of this one."""
    cache = BoundedCache(plans.KEPT_BYTES)
    monkeypatch.setattr(plans, "_known", cache)
    return cache
