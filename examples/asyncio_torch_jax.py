"""Fetch from asyncio, and hand over to torch and JAX without a copy. Usage: python asyncio_torch_jax.py [ADDRESS]"""

import asyncio
import sys

import torch

import tensorgen


async def main(address: str = "localhost:50051") -> None:
    async with tensorgen.AsyncClient(address) as client:
        weight = torch.empty(256, 256, dtype=torch.bfloat16)
        await client.uniform(weight.shape, -0.1, 0.1, seed=1, dtype=weight.dtype, out=weight)
        calls = client.normal((8, 256), seed=1, dtype="bfloat16"), client.randperm(8, seed=1, dtype="int32")
        noise, order = await asyncio.gather(*calls)
    print("torch:", (tensorgen.to_torch(noise) @ weight).shape)
    print("JAX:", tensorgen.to_jax(noise)[tensorgen.to_jax(order)].dtype)


asyncio.run(main(*sys.argv[1:]))
