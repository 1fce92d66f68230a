"""Results as torch tensors and JAX arrays, and torch tensors as `out=`."""

import sys
import types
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


def without_memory(device="cpu", adopt=lambda tensor: tensor):
    """Tensors of shape (2, 2) whose elements are not where their addresses say."""
    import torch
    from torch._subclasses.fake_tensor import FakeTensorMode

    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
            raise AssertionError(f"{function} was called")

    for first, nbytes in (0, 0), (1, 0), (1, 31):
        freed = adopt(torch.empty(2, 2, 2)[first])
        freed.untyped_storage().resize_(nbytes)
        yield freed
    with FakeTensorMode():
        fake = torch.empty(2, 2, device=device)
    yield fake
    yield torch.Tensor._make_wrapper_subclass(Wrapper, (2, 2), device=device)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_filled_tensors_storage_can_be_freed_and_filled_again(either, dtype):
    import torch

    out = torch.nn.Parameter(torch.empty(4, 5, dtype=getattr(torch, dtype)))
    for seed in range(2):
        either.normal((4, 5), seed=seed, out=out)
        assert torch.equal(out, tensorgen.to_torch(either.normal((4, 5), seed=seed, dtype=dtype)))
        out.untyped_storage().resize_(0)
        out.untyped_storage().resize_(out.nbytes)


def test_out_is_filled_in_logical_order_and_torchs_normal_in_another(local):
    import torch

    out = local.normal((6, 8), seed=1, profile="torch-exact", out=torch.empty(8, 6).T)
    assert torch.equal(out, torch.randn(6, 8, generator=torch.Generator().manual_seed(1)))
    assert not torch.equal(out, torch.empty(8, 6).T.normal_(generator=torch.Generator().manual_seed(1)))


def test_a_torch_whose_dtensor_module_is_empty_can_be_filled(local, monkeypatch):
    import torch

    monkeypatch.setitem(sys.modules, "torch.distributed.tensor", types.ModuleType("as in torch 2.4"))
    assert local.linspace(0, 2, 3, out=torch.empty(3)).tolist() == [0, 1, 2]


def test_a_tensor_that_cannot_hold_a_result_is_refused(either):
    import torch

    for out, complaint in (
        (torch.empty(1).expand(2, 2), "do not share memory"),
        (torch.empty(2, 2, device="meta"), "out.device='meta'"),
        (torch.empty(2, 2).to_sparse(), "a dense CPU tensor"),
        (torch._neg_view(torch.empty(2, 2)), "a dense CPU tensor"),
        *((tensor, "memory of its own") for tensor in without_memory()),
    ):
        with pytest.raises(InvalidArgument, match=complaint):
            either.uniform((2, 2), out=out)
