"""The torch-cuda profile beside torch on the card at hand."""

import random

import numpy as np
import pytest

import tensorgen
from tensorgen.values.dtypes import FLOATS, INTEGERS


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("torch has no CUDA device")
    return torch


@pytest.fixture
def card(torch):
    properties = torch.cuda.get_device_properties(0)
    return tensorgen.Gpu(properties.multi_processor_count, properties.max_threads_per_multi_processor)


@pytest.mark.parametrize("case", range(40))
def test_a_sequence_of_calls(torch, card, client, case):
    choose = random.Random(case)
    seed = choose.getrandbits(64)
    torch.manual_seed(seed)
    rng = client.generator(seed, profile="torch-cuda", gpu=card)
    for _ in range(6):
        size, dtype = choose.choice([0, 1, 255, 5000, 300_000, 1_234_567]), choose.choice(FLOATS + INTEGERS)
        theirs, kind = torch.empty(size, dtype=getattr(torch, dtype), device="cuda"), choose.randrange(4)
        if kind == 0:
            ours, theirs = rng.randperm(size), torch.randperm(size, device="cuda")
        elif kind == 1:
            ours, theirs = rng.normal(size, 0.5, 2), torch.empty(size, device="cuda").normal_(0.5, 2)
            np.testing.assert_allclose(ours, theirs.cpu().numpy(), rtol=0, atol=2e-5)
            continue
        elif dtype.is_float:
            low, high = sorted(choose.uniform(-50, 50) for _ in range(2))
            ours, theirs = rng.uniform(size, low, high, dtype=dtype), theirs.uniform_(low, high)
        else:
            low, high = sorted(choose.randint(dtype.min, dtype.max) >> choose.choice([0, 0, 5]) for _ in range(2))
            ours, theirs = rng.uniform(size, low, high + 1, dtype=dtype), theirs.random_(low, high + 1)
        assert torch.equal(tensorgen.to_torch(ours), theirs.cpu()), (kind, dtype, size)


@pytest.mark.parametrize("n", [20_000, 30_000, 50_000_000])
def test_shuffles_with_equal_sort_keys(torch, card, client, n):
    for seed in range(60 if n < 10**6 else 2):
        torch.manual_seed(seed)
        ours = client.randperm(n, seed=seed, profile="torch-cuda", gpu=card)
        assert torch.equal(tensorgen.to_torch(ours), torch.randperm(n, device="cuda").cpu())


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_linspace(torch, client, dtype):
    choose = random.Random(dtype.value)
    for _ in range(30):
        reach = min(dtype.max // 2, 10**15)
        start, stop = (choose.uniform(max(dtype.min, -reach), reach) for _ in range(2))
        num = choose.choice([1, 2, 7, 1000, 60_001])
        theirs = torch.linspace(start, stop, num, dtype=getattr(torch, dtype), device="cuda").cpu()
        ours = client.linspace(start, stop, num, dtype=dtype, profile="torch-cuda")
        assert torch.equal(tensorgen.to_torch(ours), theirs), (start, stop, num)
