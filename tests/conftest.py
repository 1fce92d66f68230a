"""Fixtures for every test: a real server on loopback, its client, and the in-process one."""

import pytest
from hypothesis import HealthCheck, settings

from tensorgen_server import LocalClient, Server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server():
    with Server(backends="numpy") as server:
        yield server


@pytest.fixture(scope="session")
def client(server):
    with server.client(timeout=300) as client:
        yield client


@pytest.fixture(scope="session")
def local():
    with LocalClient() as client:
        yield client


@pytest.fixture(params=["client", "local"])
def either(request):
    """Runs a test over gRPC and in-process."""
    return request.getfixturevalue(request.param)
