"""DTensors and Parameters as `out=`."""

import asyncio
import itertools

import numpy as np
import pytest

import tensorgen
from tensorgen import InvalidArgument, Unsupported
from tensorgen_server import LocalClient, Server
from tests.training.ranks import on_ranks

pytestmark = pytest.mark.frameworks


def test_a_parameter_gives_its_dtype(either):
    import torch

    for dtype in (torch.bfloat16, torch.float64):
        weight = torch.nn.Parameter(torch.empty(5, 7, dtype=dtype))
        assert either.normal(weight.shape, std=0.02, seed=0, stream="w", out=weight) is weight
        assert torch.equal(weight, tensorgen.to_torch(either.normal((5, 7), std=0.02, seed=0, stream="w", dtype=dtype)))
    mask = either.generator(1).bernoulli(9, out=torch.empty(9))
    assert mask.tolist() == either.bernoulli(9, seed=1).tolist()
    assert either.bernoulli(9, seed=1, out=torch.empty(9, dtype=torch.bool)).tolist() == mask.tolist()
    with pytest.raises(InvalidArgument, match=r"out\.dtype"):
        either.normal(9, dtype="float64", out=torch.empty(9))


def every_placement(_):
    import torch
    from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
    from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor, empty

    local, kinds = LocalClient(), (Replicate(), Shard(0), Shard(1), Shard(-1))
    line, square = init_device_mesh("cpu", (4,)), init_device_mesh("cpu", (2, 2))
    layouts = [(line, [kind]) for kind in kinds] + [(square, pair) for pair in itertools.product(kinds[:3], repeat=2)]
    for (mesh, placements), shape in itertools.product(layouts, [(8, 8), (5, 7), (1, 3), (9, 2, 3), (0, 4)]):
        whole = tensorgen.to_torch(local.normal(shape, seed=1, dtype="bfloat16"))
        expected = distribute_tensor(whole, mesh, placements, src_data_rank=None)
        out = torch.nn.Parameter(torch.zeros_like(expected))
        assert local.normal(out.shape, seed=1, out=out) is out
        assert torch.equal(out.to_local(), expected.to_local()), (shape, placements)

    out, whole = empty(5, 7, device_mesh=square, placements=[Shard(1), Shard(0)]), local.uniform((5, 7), seed=1)
    with Server(backends="cpu") as server, server.client() as client:

        async def fill():
            async with tensorgen.AsyncClient(server.address) as other:
                return await other.uniform((5, 7), seed=1, out=out)

        for call in (lambda: client.uniform((5, 7), seed=1, out=out), lambda: asyncio.run(fill())):
            out.zero_()
            assert call() is out
            np.testing.assert_array_equal(out.full_tensor(), whole)

    rng = local.generator(3, profile="torch")  # which moves on by the whole tensor, on ranks with an empty shard too
    torch.manual_seed(3)
    for shape in ((2, 3), (9, 2)):
        filled = rng.uniform(shape, out=empty(shape, device_mesh=line, placements=[Shard(0)]))
        assert torch.equal(filled.full_tensor(), torch.rand(shape))

    half = empty(5, 7, device_mesh=DeviceMesh("cpu", [0, 1]), placements=[Shard(0)])
    local.uniform((5, 7), seed=1, out=half)
    assert half.to_local().flatten().tolist() == whole[3 * torch.distributed.get_rank() :][:3].flatten().tolist()

    weight = torch.nn.Parameter(torch.ones_like(out))
    loss = (weight * out).sum()
    local.uniform((5, 7), seed=2, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()

    for error, problem, call in (
        (InvalidArgument, "all ranks share", lambda: local.normal((5, 7), out=out)),
        (InvalidArgument, "all ranks share", lambda: local.generator().normal((5, 7), out=out)),
        (InvalidArgument, "whole tensor's shape", lambda: local.normal(out.to_local().shape, seed=1, out=out)),
        (InvalidArgument, "placements select", lambda: local.normal((5, 7), seed=1, select=np.s_[:], out=out)),
        (
            Unsupported,
            "Partial",
            lambda: local.normal(3, seed=1, out=empty(3, device_mesh=line, placements=[Partial()])),
        ),
    ):
        with pytest.raises(error, match=problem):
            call()


def fsdp_over_tensor_parallelism(_):
    import torch
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    local, mesh = LocalClient(), init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    for width in (8, 10):  # the second leaves FSDP an uneven cut
        model = torch.nn.Sequential(torch.nn.Linear(6, width), torch.nn.Linear(width, 6))
        fully_shard(
            parallelize_module(model, mesh["tp"], {"0": ColwiseParallel(), "1": RowwiseParallel()}), mesh=mesh["dp"]
        )
        assert hasattr(model[0].weight.placements[0], "split_factor")
        whole = []
        for name, weight in model.named_parameters():
            local.normal(weight.shape, seed=0, stream=name, out=weight)
            whole.append(tensorgen.to_torch(local.normal(weight.shape, seed=0, stream=name)))
        linear, given = torch.nn.functional.linear, torch.arange(6.0)[None]
        torch.testing.assert_close(model(given), linear(linear(given, *whole[:2]), *whole[2:]))


def on_a_square(folder):
    every_placement(folder)
    fsdp_over_tensor_parallelism(folder)


def test_each_rank_fills_just_its_shard(tmp_path):
    on_ranks(4, on_a_square, tmp_path)
