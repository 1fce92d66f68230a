"""Results as torch tensors and JAX arrays, and torch tensors as `out=`."""

import warnings

import numpy as np
import pytest

import tensorgen
from tensorgen import DType, InvalidArgument
from tensorgen_server import LocalClient
from tensorgen_server.interface import DeviceArray
from tests.support.devices import ScriptedDevice
from tests.support.strategies import NUMERIC, assert_same

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize("dtype", NUMERIC)
def test_torch_shares_the_memory_and_can_be_filled(either, dtype):
    import torch

    their_dtype = getattr(torch, dtype)
    array = either.uniform(
        torch.Size([4, 5]), torch.tensor(0), 100, seed=1, dtype=their_dtype, device=torch.device("cpu")
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tensor = tensorgen.to_torch(array)
    assert (tensor.dtype, tensor.data_ptr(), tensor.tolist()) == (their_dtype, array.ctypes.data, array.tolist())
    for out in (
        torch.empty(4, 5, dtype=their_dtype, requires_grad=dtype.is_float),
        torch.empty(5, 4, dtype=their_dtype).T,
    ):
        assert either.uniform((4, 5), 0, 100, seed=1, dtype=dtype, out=out) is out
        assert torch.equal(out, tensor)


@pytest.mark.parametrize("dtype", NUMERIC)
def test_jax_shares_the_memory(client, dtype):
    import jax

    array = client.uniform((40, 50), 0, 100, dtype=dtype)
    if dtype.itemsize == 8:
        with pytest.raises(InvalidArgument, match="jax_enable_x64"):
            tensorgen.to_jax(array)
    with jax.enable_x64(True):
        shared = tensorgen.to_jax(array)
    assert shared.unsafe_buffer_pointer() == array.ctypes.data
    assert_same(np.asarray(shared), array)


def check_autograd_notices(fill, out):
    import torch

    weights = torch.ones(3, requires_grad=True)
    loss = (weights * out).sum()
    fill(3, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_autograd_notices_that_out_was_overwritten(either):
    import torch

    for out in (torch.ones(3), torch.ones(6)[::2]):
        check_autograd_notices(either.uniform, out)
    with torch.inference_mode():
        assert either.linspace(0, 2, 3, out=torch.empty(3)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("profile", ["native", "torch"])
def test_autograd_notices_it_on_a_device_too(profile):
    import torch

    class Elsewhere(torch.Tensor):
        def __dlpack_device__(self):
            return 12, 0

    class Attached(DeviceArray):
        shape, dtype = (3,), DType.FLOAT32

        def compute(self, *arguments):
            written.append(arguments)

        write = compute

    device, written = ScriptedDevice(), []
    device.dlpack_device, device.attach = (12, 0), lambda _: Attached()
    with LocalClient() as client:
        client._engine.registry._extra.append(device)
        check_autograd_notices(
            lambda size, out: client.uniform(size, out=out, profile=profile), torch.ones(3).as_subclass(Elsewhere)
        )
    assert len(written) == 1


def test_a_tensor_that_cannot_hold_a_result_is_refused(either):
    import torch

    for out, complaint in (
        (torch.empty(1).expand(2, 2), "do not share memory"),
        (torch.empty(2, 2, device="meta"), "out.device='meta'"),
        (torch.empty(2, 2).to_sparse(), "a dense CPU tensor"),
    ):
        with pytest.raises(InvalidArgument, match=complaint):
            either.uniform((2, 2), out=out)
