"""The ways in which a client can reach some replicas."""

import contextlib

import pytest

from benchmarks.fleet.names import named
from benchmarks.fleet.nginx import proxied


@pytest.fixture(params=["list", "name", pytest.param("nginx", marks=pytest.mark.system)])
def way(request):
    return request.param


@pytest.fixture
def target_of(way):
    with contextlib.ExitStack() as stack:

        def target(replicas):
            addresses = [replica.address for replica in replicas]
            if way == "name":
                return stack.enter_context(named(lambda: [replica.host for replica in replicas], replicas[0].port))
            return stack.enter_context(proxied(addresses))[0] if way == "nginx" else addresses

        yield target
