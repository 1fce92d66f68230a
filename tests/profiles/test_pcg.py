"""The quick ways to seed PCG64, draw from it and jump in it, beside NumPy's own."""

import numpy as np
import pytest
from hypothesis import example, given

from tensorgen_server.bits.pcg import _FEW, Pcg, QuickSeed
from tests.support.strategies import assert_same, seeds


@given(seed=seeds)
@example(seed=2**32 - 1)
@example(seed=2**32)
@example(seed=2**63)
@example(seed=2**64 - 1)
@pytest.mark.parametrize(("words", "dtype"), [(4, np.uint64), (11, np.uint32)])
def test_a_seed_expands_as_in_a_seed_sequence(seed, words, dtype):
    seed %= 2**64
    assert_same(QuickSeed(seed).generate_state(words, dtype), np.random.SeedSequence(seed).generate_state(words, dtype))


@pytest.mark.parametrize("before", [0, 1])
@pytest.mark.parametrize("count", [_FEW, _FEW + 1, _FEW + 2])
def test_draws_in_pairs_take_and_leave_an_unused_half(before, count):
    ours, theirs = Pcg(5, None), np.random.default_rng(5)
    for size in (before, count, 3):
        assert_same(ours.draw(size), theirs.integers(2**32, size=size, dtype=np.uint32))


@pytest.mark.parametrize("before", [0, 1, 2])
@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_jump_leaves_the_state_of_as_many_draws_with_any_unused_half(before, count):
    ours, theirs = Pcg(5, None), np.random.default_rng(5)
    assert_same(ours.draw(before), theirs.integers(2**32, size=before, dtype=np.uint32))
    ours.jump(count)
    theirs.random(count)
    assert ours.generator.bit_generator.state == theirs.bit_generator.state


@pytest.mark.parametrize("before", [0, 1, 2])
@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_a_jump_over_halves_goes_on_where_as_many_draws_would(before, count):
    ours = Pcg(5, None)
    ours.draw(before)
    ours.jump_halves(count)
    assert_same(ours.draw(3), np.random.default_rng(5).integers(2**32, size=before + count + 3, dtype=np.uint32)[-3:])
