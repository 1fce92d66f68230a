"""Any slice of a twister's tensor, beside plain drawing, the frameworks, and an independent jump."""

import numpy as np
import pytest

from tensorgen import Normal, Uniform
from tensorgen_server import LocalClient
from tensorgen_server.bits import twisters
from tensorgen_server.bits.twisters import SHORTEST_JUMP, Twister
from tests.support.frameworks import draw, seeded
from tests.support.strategies import assert_same

TWISTERS = {"32": lambda: Twister.mt32(7), "64": lambda: Twister.mt64_direct(7)}
SIZE = 2 * SHORTEST_JUMP + 12_345
RECIPES = [
    *(Uniform(SIZE, seed=7, profile=name) for name in ("torch", "paddle", "paddle-op", "numpy-legacy")),
    Uniform(SIZE, 0, 2**40, seed=7, dtype="int64", profile="torch-exact"),
    Uniform(SIZE, seed=7, dtype="bfloat16", profile="torch-exact"),
    Normal(SIZE, seed=7, dtype="float64", profile="torch"),
    Normal(SIZE, seed=7, profile="torch-exact"),
    Normal(SIZE, seed=7, dtype="float16", profile="torch-exact"),
    Normal(SIZE, low=-1, high=1, seed=7, profile="torch-exact"),
]


@pytest.mark.parametrize("bits", TWISTERS)
@pytest.mark.parametrize("count", [1, 2, 311, 624, 19_937, 19_938, 19_939, 40_001, 12_345_678])
def test_a_jump_ends_at_the_very_state_that_drawing_does(monkeypatch, bits, count):
    monkeypatch.setattr(twisters, "SHORTEST_JUMP", 1)
    jumped, drawn = TWISTERS[bits](), TWISTERS[bits]()
    jumped.discard(count)
    drawn.draw(count)
    assert_same(jumped.draw(700), drawn.draw(700))
    assert jumped.state() == drawn.state()


@pytest.mark.parametrize("bits", TWISTERS)
def test_long_jumps_add_up(bits):
    once, twice = TWISTERS[bits](), TWISTERS[bits]()
    once.discard(2**64 + 10**15)
    twice.discard(10**15 - 5)
    twice.draw(5)
    twice.discard(2**64)
    assert once.state() == twice.state()


def after_jump(words, count):
    """The next MT19937 words, with a polynomial that Berlekamp-Massey finds in these, and Python's integers."""
    polynomial, previous, length, gap, recent = 1, 1, 0, 1, 0
    for at, bit in enumerate((words[:40_000] & 1).tolist()):
        recent = (recent << 1) | bit
        if (polynomial & recent).bit_count() % 2:
            polynomial, before = polynomial ^ (previous << gap), polynomial
            if 2 * length <= at:
                length, previous, gap = at + 1 - length, before, 0
        gap += 1
    modulus, power = int(f"{polynomial:b}"[::-1], 2), 1
    assert modulus.bit_length() == 19_938
    for digit in f"{count:b}":
        power = int(f"{power:b}", 4) << int(digit)
        while (excess := power.bit_length() - modulus.bit_length()) >= 0:
            power ^= modulus << excess
    terms = [at for at, digit in enumerate(f"{power:b}"[::-1]) if digit == "1"]
    return np.array([np.bitwise_xor.reduce(words[at:][terms]) for at in range(8)])


def test_the_elements_at_a_quadrillion(either):
    words = np.random.RandomState(7).randint(2**32, size=40_000, dtype=np.uint32)
    expected = (after_jump(words, 10**15) % 2**24).astype(np.float32) / np.float32(2**24)
    assert_same(either.uniform(2**62, seed=7, profile="torch", select=np.s_[10**15 : 10**15 + 8]), expected)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: f"{recipe.profile}-{recipe.operation}-{recipe.dtype}")
def test_slices_and_threads_equal_drawing_in_order(client, recipe):
    with LocalClient(threads=1, max_skip=1) as alone, LocalClient(threads=3) as team:
        whole = alone.fetch(recipe)
        assert_same(team.fetch(recipe), whole)
        for key in (np.s_[-20:], np.s_[SHORTEST_JUMP + 5 :], np.s_[3 :: SHORTEST_JUMP + 1], [SIZE - 9, 2]):
            assert_same(alone.fetch(recipe, select=key), whole[key].copy())
    assert_same(client.fetch(recipe), whole)


@pytest.mark.parametrize("profile", ["numpy-legacy", pytest.param("torch-exact", marks=pytest.mark.frameworks)])
def test_each_rank_takes_its_shard_of_what_one_process_draws(client, profile):
    dtype = "float64" if profile == "numpy-legacy" else "float32"
    calls = [{"op": "uniform", "low": -1, "high": 1}, {"op": "normal"}, {"op": "uniform", "low": 0, "high": 1}]
    theirs, ranks = seeded(profile, 3), [client.generator(3, profile=profile) for _ in range(3)]
    for call in calls:
        whole = draw(theirs, **call, dtype=dtype, shape=(3, SHORTEST_JUMP + 3))
        for rank, rng in enumerate(ranks):
            bounds = {key: value for key, value in call.items() if key != "op"}
            assert_same(getattr(rng, call["op"])(whole.shape, **bounds, select=rank), whole[rank])
