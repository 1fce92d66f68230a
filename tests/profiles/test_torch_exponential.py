"""Torch's exponential at the edges of its logarithm's branches, which random words hardly ever reach."""

import math

import numpy as np
import pytest

from tensorgen import DType
from tensorgen.values.live_frameworks import has_glibc_log1p
from tensorgen_server.profiles.torch.exponential import exponentials
from tests.support.strategies import assert_same


@pytest.mark.skipif(not has_glibc_log1p(), reason="this maths library is not glibc's for x86-64 with FMA")
def test_the_logarithm_is_the_c_librarys():
    edges = [0, 2**-29, 0.25, 1 - math.sqrt(0.5), *(1 - factor / 2**k for k in range(1, 53) for factor in (1, 2**0.5))]
    rng = np.random.default_rng(0)
    gaps = rng.integers(-(2**36), 2**36, 3000) >> rng.integers(37, size=3000)
    numbers = np.clip(np.add.outer([int(edge * 2**53) for edge in edges], gaps), 0, 2**53 - 1).ravel()
    words, got = np.stack([numbers >> 32, numbers], axis=1).astype(np.uint32).ravel(), np.empty(numbers.size)
    exponentials(words, 1.0, DType.FLOAT64.code, 8, got.view(np.uint8))
    assert_same(got, np.array([-math.log1p(-(number / 2**53)) for number in numbers.tolist()]))
