"""Which cards a LocalClient opens, and which arrays it refuses to write to. No card is needed."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorgen import InvalidArgument, Uniform
from tensorgen.values.requests import Request
from tensorgen_server import LocalClient, backends
from tensorgen_server.backends import accelerator, registry
from tensorgen_server.backends.jobs import job_of
from tests.support.recording_cupy import CARDS, RecordingCupy


@pytest.fixture
def tested(monkeypatch):
    names = []

    def self_test(device):
        names.append(device.name)
        device.open(job_of(Request.of(Uniform(9)))).fill(np.empty(9, "float32"))

    monkeypatch.setattr(registry, "self_test", self_test)
    return names


@pytest.fixture
def cupy(monkeypatch, tested):
    stand_in, module = RecordingCupy(), "tensorgen_server.backends.cuda"
    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    monkeypatch.setattr(accelerator, "_first_users", {})
    monkeypatch.setattr(backends, "cuda", None, raising=False)
    monkeypatch.setitem(sys.modules, module, None)  # so that the end of the test restores what was there
    del sys.modules[module]
    return stand_in


def in_new_thread(call):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()


@pytest.mark.parametrize("default", ["cpu", "cuda", "auto"])
def test_an_array_on_one_card_opens_that_card_alone(cupy, tested, default):
    def fill():
        client.normal(8, seed=1, out=cupy.ndarray(3, 8))
        return cupy.current_context()

    with LocalClient(device=default) as client:
        assert (in_new_thread(fill), in_new_thread(fill), fill()) == (0, 0, 0)
        with pytest.raises(InvalidArgument, match="cuda:3, where out lies"):
            client.normal(8, device="cuda:1", out=cupy.ndarray(3, 8))
        assert ("numpy" in client._engine.registry._waiting) == (default != "auto")
    assert (cupy.contexts, tested, cupy.launches) == ({3}, ["cuda:3"], [(3, 4096)] * 3)


@pytest.mark.parametrize(("name", "card"), [("cuda:5", 5), ("CUDA", 0), ("auto", 0)])
def test_a_name_opens_one_card(cupy, tested, name, card):
    with LocalClient() as client:
        with pytest.raises(InvalidArgument, match=r"one of cpu, cuda:0, .*cuda:7"):
            client.uniform(9, device="cuda:8")
        assert in_new_thread(lambda: client.stream(Uniform(9), device=name).header.device) == f"cuda:{card}"
    assert (cupy.contexts, tested) == ({card}, [f"cuda:{card}"])


def test_the_callers_card_stays_current_and_a_listing_tests_all(cupy):
    cupy.cuda.runtime.setDevice(6)
    with LocalClient() as client:
        client.normal(8, out=cupy.ndarray(3, 8))
        assert (cupy.current_context() - 1, cupy.contexts) == (6, {3, 6})
        names = [info.name for info in client.devices() if info.available]
    assert names[: CARDS + 1] == ["cpu", *(f"cuda:{card}" for card in range(CARDS))]


class Foreign:
    """An array of another library. NumPy makes its DLPack capsule."""

    size = 8

    def __init__(self, is_writable=True):
        self.array = np.zeros(self.size, "float32")
        self.array.flags.writeable = is_writable

    def __dlpack_device__(self):
        return 2, 3

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class BeforeDlpackOne(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy has no DLPack 1.0 before 2.1")
def test_an_array_that_is_read_only_or_has_no_address_is_not_written(cupy):
    immutable = BeforeDlpackOne()
    immutable.__cuda_array_interface__ = {"data": (4096, True)}  # as JAX's
    with LocalClient() as client:
        for out, cause in (Foreign(False), "read-only"), (immutable, "read-only"), (cupy.ndarray(3, 8, 0), "address"):
            with pytest.raises(InvalidArgument, match=cause):
                client.normal(8, out=out)
        assert cupy.launches == []
        for out in Foreign(), BeforeDlpackOne():
            client.normal(8, out=out)
    assert len(cupy.launches) == 2


@pytest.mark.frameworks
def test_nor_is_a_torch_tensor_without_memory(cupy):
    import torch

    from tests.sdk.test_interop import without_memory

    class OnACard(torch.Tensor):
        def __dlpack_device__(self):
            return 2, 3

    with LocalClient() as client:
        for out in without_memory("cuda:0", lambda tensor: tensor.as_subclass(OnACard)):
            with pytest.raises(InvalidArgument, match="memory of its own"):
                client.normal((2, 2), out=out)
    assert cupy.launches == []
