"""A framework's generator is handed over and back, beside a twin that never leaves the framework."""

import asyncio
import copy
import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorgen import AsyncClient, InvalidArgument, Unsupported
from tests.support.calls import calls, make
from tests.support.frameworks import draw, seeded
from tests.support.strategies import assert_same

frameworks = pytest.mark.frameworks
PROFILES = ["numpy", "numpy-legacy", "python", pytest.param("torch-exact", marks=frameworks)]


def torch_generator(seed):
    generator = seeded("torch-exact", seed)
    generator.set_state(generator.get_state())
    return generator


@pytest.mark.parametrize(
    ("profile", "start"),
    [
        ("numpy", lambda: np.random.default_rng(2**200 + 1)),
        ("numpy", lambda: np.random.default_rng(1).spawn(3)[2]),
        ("numpy", lambda: np.random.Generator(np.random.PCG64(1).jumped())),
        ("numpy-legacy", lambda: np.random.RandomState(1)),
        ("numpy-legacy", lambda: np.random.RandomState([1, 2, 3])),
        ("numpy-legacy", lambda: np.random.RandomState(np.random.MT19937(5))),
        ("numpy-legacy", lambda: np.random.RandomState(np.random.MT19937(5).jumped())),
        ("python", lambda: random.Random("any text")),
        pytest.param("torch-exact", lambda: torch_generator(2**63 + 9), marks=frameworks),
    ],
)
@settings(max_examples=25)
@given(data=st.data())
def test_each_call_may_be_made_on_either_side(client, profile, start, data):
    live, twin, some = start(), start(), calls(profile, st.integers(0, 17) | st.integers(0, 700))
    for _ in range(4):
        rng = client.generator(like=live)
        assert rng.profile == profile
        for call in data.draw(st.lists(some, max_size=2)):
            assert_same(make(rng, **call), draw(twin, **call))
        rng.copy_to(live)
        for call in data.draw(st.lists(some, min_size=1, max_size=2)):
            assert_same(draw(live, **call), draw(twin, **call))


@pytest.mark.parametrize("used", [0, 1, 226, 227, 228, 396, 397, 398, 623, 624])
def test_every_part_of_a_twisters_block(local, used):
    live = np.random.RandomState(3)
    live.random_sample(1)
    live.set_state(("MT19937", live.get_state()[1], used))
    assert_same(local.generator(like=live).uniform(1000), live.random_sample(1000))


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("size", [None, 3])
def test_a_seeded_generator_is_copied_to_any_live_one(local, profile, size):
    rng, live, twin = local.generator(7, profile=profile), seeded(profile, 1), seeded(profile, 7)
    call = {"op": "normal", "shape": [3], "dtype": "float64" if profile in ("numpy-legacy", "python") else "float32"}
    draw(live, **call)  # which leaves it a spare
    if size:
        assert_same(make(rng, **call), draw(twin, **call))
    rng.copy_to(live)
    assert_same(draw(live, **call), draw(twin, **call))


def test_taking_over_leaves_the_live_one_and_can_be_saved(client, local):
    live = np.random.default_rng([1, 2])
    rng, restored = client.generator(like=live), local.generator(profile="numpy")
    first = rng.normal(5)
    restored.load_state_dict(json.loads(json.dumps(rng.state_dict())))
    assert_same(np.concatenate([first, restored.normal(5)]), live.normal(size=10))


def test_pythons_module_is_handed_over_with_its_spare_normal_value(client):
    twin = random.Random(4)
    random.seed(4)
    assert random.gauss(0, 1) == twin.gauss(0, 1)
    rng = client.generator(like=random)
    assert rng.normal(2).tolist() == [twin.gauss(0, 1), twin.gauss(0, 1)]
    rng.copy_to(random)
    assert (random.gauss(0, 1), random.random()) == (twin.gauss(0, 1), twin.random())


def test_numpys_global_generator_from_the_async_client(server):
    async def main():
        async with AsyncClient(server.address) as client:
            rng = client.generator(like=np.random)
            values = await rng.normal(3)
            rng.copy_to(np.random)
            return values

    np.random.seed(4)
    got = np.concatenate([asyncio.run(main()), np.random.randn(3)])
    assert_same(got, np.random.RandomState(4).randn(6))


@frameworks
def test_torchs_default_generator_in_the_older_profile(client):
    import torch

    torch.manual_seed(8)
    expected = torch.rand(30).numpy()
    torch.manual_seed(8)
    first = torch.rand(10).numpy()
    rng = client.generator(like=torch.default_generator, profile="torch")
    second = rng.uniform(10)
    rng.copy_to(torch.default_generator)
    assert_same(np.concatenate([first, second, torch.rand(10).numpy()]), expected)
    assert (rng.profile, torch.initial_seed()) == ("torch", 8)


def set_by_hand():
    live = np.random.RandomState(1)
    live.set_state(("MT19937", np.arange(1, 625), 0))
    return live


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"like": np.random.Generator(np.random.PCG64DXSM(1))}, Unsupported, "on PCG64DXSM.*one on PCG64"),
        ({"like": np.random.Generator(np.random.MT19937(1))}, Unsupported, "on MT19937"),
        ({"like": np.random.RandomState(np.random.SFC64(1))}, Unsupported, "on SFC64.*one on MT19937"),
        ({"like": np.random.PCG64(1)}, Unsupported, "bare bit generator"),
        ({"like": set_by_hand()}, Unsupported, "draw a number from it first"),
        ({"like": random.SystemRandom()}, Unsupported, "SystemRandom on a source of its own"),
        ({"like": 5}, InvalidArgument, "like=5: expected a torch.Generator"),
        ({"like": np.random.default_rng(1), "seed": 1}, InvalidArgument, "None beside like="),
        ({"like": np.random.default_rng(1), "profile": "torch"}, InvalidArgument, "expected numpy, for this Generator"),
    ],
)
def test_a_refusal_names_its_cause(local, options, kind, message):
    with pytest.raises(kind, match=message):
        local.generator(**options)


@pytest.mark.parametrize("profile", ["native", "numpy-legacy"])
def test_a_refused_copy_leaves_the_live_one(local, profile):
    live = np.random.default_rng(1)
    before = copy.deepcopy(live.bit_generator.state)
    with pytest.raises(InvalidArgument, match=f"profile='{profile}': expected numpy,"):
        local.generator(1, profile=profile).copy_to(live)
    assert live.bit_generator.state == before
