"""Our own devices pass the suite that plug-ins run."""

import pytest

from tensorgen_server.conformance import BackendConformance
from tests.support.devices import require


class TestCpu(BackendConformance):
    @pytest.fixture
    def device(self):
        return "cpu"


@pytest.mark.slow
class TestOpenCl(BackendConformance):
    @pytest.fixture
    def device(self, client):
        return require(client, "opencl")


class TestCuda(BackendConformance):
    @pytest.fixture
    def device(self, client):
        return require(client, "cuda")
