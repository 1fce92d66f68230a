import pytest

from tensorgen_server.conformance import BackendConformance


class TestXpu(BackendConformance):
    @pytest.fixture
    def device(self):
        return "xpu:0"
