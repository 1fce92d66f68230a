"""Filling arrays that live on a GPU."""

import numpy as np
import pytest

import tensorgen
from tensorgen import Diagonal, Linspace, Normal, Randperm, Uniform
from tests.support.devices import require
from tests.support.strategies import NUMERIC


@pytest.fixture(scope="module")
def cupy(local):
    require(local, "cuda")
    return pytest.importorskip("cupy")


@pytest.fixture(scope="module")
def torch(cupy):
    return pytest.importorskip("torch")


def host_bytes(torch, tensor):
    return tensor.cpu().reshape(-1).view(torch.uint8).numpy().tobytes()


@pytest.mark.parametrize("dtype", NUMERIC)
def test_every_operation_fills_a_torch_tensor(local, torch, dtype):
    recipes = [
        Uniform((1000, 1004), 0, 64, diag=Diagonal(1000, 1004, 7), seed=1, dtype=dtype),
        Uniform((), 3, 100, seed=1, dtype=dtype),
        Uniform((0, 3), 3, 100, seed=1, dtype=dtype),
        Linspace(1, 99, 100_001, dtype=dtype),
        tensorgen.Full(100_001, 7, dtype=dtype),
        Randperm(min(100_001, dtype.largest_shuffle), seed=1, dtype=dtype),
        Uniform(1_300_000, 0, 9, seed=1, dtype=dtype, profile="torch" if dtype.is_float else "numpy"),
        *[Normal(100_001, seed=1, dtype=dtype) for _ in range(dtype.is_float)],
        *[
            kind(100_001, seed=1, dtype=dtype)
            for kind in (tensorgen.Exponential, tensorgen.Gumbel, tensorgen.Laplace)
            if dtype.is_float
        ],
        *[tensorgen.ShardShuffle([60, 0, 41], 4, seed=1, dtype=dtype) for _ in range(not dtype.is_float)],
    ]
    for recipe in recipes:
        out = torch.full(recipe.shape, 111, dtype=getattr(torch, dtype), device="cuda")
        assert local.fetch(recipe, out=out) is out
        assert host_bytes(torch, out) == local.fetch(recipe).tobytes(), recipe


@pytest.mark.parametrize("select", [np.s_[4:404], np.s_[3:403], np.s_[:800:2]])
@pytest.mark.parametrize("misalignment", [0, 1])
def test_a_selection_fills_part_of_a_cupy_array_and_no_more(local, cupy, select, misalignment):
    recipe, whole = Uniform(10**12, -0.3, 0.4, seed=2), cupy.full(420, 9, "float32")
    local.fetch(recipe, select=select, out=whole[4 + misalignment :][:400])
    expected = np.full(420, 9, "float32")
    expected[4 + misalignment :][:400] = local.fetch(recipe, select=select)
    np.testing.assert_array_equal(whole.get(), expected)


def test_autograd_notices_that_out_was_overwritten(local, torch):
    weights, noise = torch.ones(3, device="cuda", requires_grad=True), torch.ones(3, device="cuda")
    loss = (weights * noise).sum()
    local.uniform(3, out=noise)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_array_of_over_2_32_elements(local, torch):
    recipe = Uniform(2**32 + 1000, -100, 100, seed=3, dtype="int8")
    out = local.fetch(recipe, out=torch.zeros(recipe.shape, dtype=torch.int8, device="cuda"))
    for part in (np.s_[2**31 - 500 : 2**31 + 500], np.s_[-2000:]):
        assert host_bytes(torch, out[part]) == local.fetch(recipe, select=part).tobytes()


def test_any_dlpack_array_is_filled(local, cupy):
    class Foreign:
        array = cupy.zeros(1000, "int64")
        __dlpack__, __dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    local.randperm(1000, seed=4, out=Foreign())
    np.testing.assert_array_equal(Foreign.array.get(), local.randperm(1000, seed=4))


def test_work_is_ordered_with_the_callers_torch_stream(local, torch):
    out = torch.empty(2**20, device="cuda")
    local.uniform(2**20, seed=0, out=out)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        out.fill_(-1)  # would overwrite a kernel that did not wait
        local.uniform(2**20, seed=5, out=out)
        copy = out.clone()
        assert not torch.cuda.current_stream().query(), "the call waited for the stream"
    torch.cuda.synchronize()
    assert host_bytes(torch, copy) == local.uniform(2**20, seed=5).tobytes()


def test_work_is_ordered_with_the_callers_cupy_stream(local, cupy):
    spin = cupy.RawKernel(
        'extern "C" __global__ void f() { long long t = clock64(); while (clock64() - t < 1e9); }', "f"
    )
    with cupy.cuda.Stream(non_blocking=True):
        out = cupy.zeros(2**20, "float32")
        spin((1,), (1,), ())
        out.fill(-1)
        local.linspace(0, 1, 2**20, out=out)
        np.testing.assert_array_equal(out.copy().get(), local.linspace(0, 1, 2**20))


def test_a_generator_moves_on(local, torch):
    for profile in ("native", "torch"):
        on_card, on_host = (local.generator(6, profile=profile) for _ in range(2))
        for _ in range(2):
            assert (
                host_bytes(torch, on_card.uniform(9, out=torch.empty(9, device="cuda"))) == on_host.uniform(9).tobytes()
            )


def test_streaming_takes_a_bounded_amount_of_device_memory(local, cupy):
    before = cupy.get_default_memory_pool().used_bytes()
    for chunk in local.stream(Uniform(2**29, seed=7), device="cuda"):
        assert cupy.get_default_memory_pool().used_bytes() - before <= 8 * 2**20
        last = chunk
    np.testing.assert_array_equal(last[-9:], local.uniform(2**29, seed=7, select=np.s_[-9:]))


def test_a_wrong_out_is_refused(local, client, torch):
    good = torch.empty(4, 4, device="cuda")
    for out, message in ((good.T, "contiguous"), (good[0], "out.shape"), (good.double(), "out.dtype")):
        with pytest.raises(tensorgen.InvalidArgument, match=message):
            local.uniform((4, 4), dtype="float32", out=out)
    with pytest.raises(tensorgen.InvalidArgument, match="cuda:0, where out lies"):
        local.uniform((4, 4), device="cpu", out=good)
    with pytest.raises(tensorgen.InvalidArgument, match="only LocalClient"):
        client.uniform((4, 4), out=good)
