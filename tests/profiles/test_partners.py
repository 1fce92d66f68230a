"""The partners of a shuffle's swaps, at sizes too large to shuffle here, beside the frameworks' integer formulas."""

import random

import numpy as np
import pytest

from tensorgen_server.cursors.held import MAX_HELD
from tensorgen_server.profiles.numpy import kernels as numpy
from tensorgen_server.profiles.paddle import kernels as paddle
from tensorgen_server.profiles.torch import kernels as torch

LONGEST_NARROW = (2**32 - 1) // 20 - 1


@pytest.mark.parametrize(("n", "position"), [(1000, 0), (LONGEST_NARROW, 0), (LONGEST_NARROW, LONGEST_NARROW - 1000)])
@pytest.mark.parametrize("beside", [-1, 0, 1])
def test_torchs_remainders_are_exact_beside_a_multiple(n, position, beside):
    places = range(position, position + 999)
    words = [(2**32 - 2) // (n - here) * (n - here) + beside for here in places]
    got = np.empty(len(words), np.uint32)
    assert torch.narrow_partners(np.array(words, np.uint32), position, n, got) == len(words)
    assert got.tolist() == [here + word % (n - here) for here, word in zip(places, words, strict=True)]


@pytest.mark.parametrize("position", [1, 2**16 - 1, 2**27 + 1, MAX_HELD - 2000])
def test_paddles_pairs_are_the_quotient_and_remainder_of_one_draw(position):
    rng, words, expected = random.Random(position), [], []
    for here in range(position, position + 1998, 2):
        pair = rng.randrange(here + 1), rng.choice([0, here + 1, rng.randrange(here + 2)])
        number, choices = pair[0] * (here + 2) + pair[1], (here + 1) * (here + 2)
        words.append((((number + 1) << 64) - 1) // choices)  # the last word that gives it, which is never rejected
        expected += pair
    got = np.empty(len(expected), np.uint32)
    assert paddle.partners(np.array(words, np.uint64), position, MAX_HELD, got) == len(expected)
    assert got.tolist() == expected


@pytest.mark.parametrize("position", [1, 2, 255, 256, 2**20 + 300, MAX_HELD - 1])
def test_numpys_mask_narrows_with_the_position_and_words_beyond_the_last_swap_are_left(position):
    words, expected = np.random.default_rng(position).integers(2**32, size=999, dtype=np.uint32), []
    for word in words.tolist():
        here = position - len(expected)
        if here and (partner := word % 2 ** here.bit_length()) <= here:
            expected.append(partner)
    got = np.empty(words.size, np.uint32)
    assert got[: numpy.partners(words, position, position + 1, got)].tolist() == expected
