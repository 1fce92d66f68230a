"""A large fetch comes in parts, from every replica."""

import asyncio
import contextlib
import itertools
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorgen
from benchmarks.fleet.replicas import fleet
from tensorgen import Choice, Diagonal, Gpu, Linspace, Normal, Profile, Randperm, Retry, Uniform
from tensorgen.remote.transfer import Transfer
from tensorgen.values.profiles import CONVENTIONS
from tensorgen.values.recipes import RECIPES
from tensorgen.values.requests import CHUNK_BYTES, Request
from tensorgen_server.backends.jobs import job_of
from tensorgen_server.profiles.catalog import FRAMEWORKS
from tests.support.calls import USUAL
from tests.support.fleet import occupied, served
from tests.support.processes import metric, wait_until

LARGE = Uniform(2**26, seed=1)


@pytest.fixture(scope="module")
def three():
    with fleet(3) as replicas:
        yield replicas


@pytest.fixture(scope="module")
def expected(local):
    return local.fetch(LARGE)


@pytest.fixture(params=["blocking", "async"])
def fetch(request):
    async def fetch_async(target, recipe, options, **arguments):
        async with tensorgen.AsyncClient(target, **options) as client:
            return await client.fetch(recipe, **arguments)

    def fetch(target, recipe, options=(), **arguments):
        if request.param == "async":
            return asyncio.run(fetch_async(target, recipe, dict(options), **arguments))
        with tensorgen.Client(target, **dict(options)) as client:
            return client.fetch(recipe, **arguments)

    return fetch


def sent(replicas):
    wait_until(lambda: not any(metric(replica.metrics_address, "streams") for replica in replicas))
    return np.array([metric(replica.metrics_address, "sent_bytes_total") for replica in replicas])


def test_every_replica_sends_a_part(three, target_of, fetch, expected):
    before = sent(three)
    assert np.array_equal(fetch(target_of(three), LARGE), expected)
    shares = (sent(three) - before) / expected.nbytes
    assert shares.min() > 0.05
    assert 1 < shares.sum() < 1.6


@pytest.mark.parametrize(
    ("recipe", "select"),
    [
        (Uniform((3001, 3001), seed=1, diag=Diagonal(3000, 3001, 7)), None),
        (Normal((9000, 9000), seed=2, dtype="bfloat16"), np.s_[::-2, 5::3]),
        (Uniform((10**6, 2**20), seed=3), [7, 999_999, 7, 0, 3, 3]),
        (Randperm(7_000_001, seed=4), None),
        (Choice(2 * 10**7, np.arange(40_000), seed=5), None),
        (Uniform(5_000_001, seed=6, profile="numpy"), None),
        (Linspace(0, 1, 5_000_001, profile="torch"), None),
    ],
    ids=["diagonal", "strided", "rows", "sent-narrow", "weights", "numpy", "torch-linspace"],
)
def test_any_result_that_can_be_split(three, local, recipe, select):
    before, right = sent(three), local.fetch(recipe, select=select)
    with tensorgen.Client([replica.address for replica in three]) as client:
        out = np.empty(right.shape[::-1], right.dtype).T
        assert client.fetch(recipe, select=select, out=out).tobytes() == right.tobytes()
    assert np.count_nonzero(sent(three) - before) >= 2


@pytest.mark.parametrize("profile", ["native", "numpy", "torch-exact", "paddle", "numpy-legacy"])
def test_a_generator_goes_on_after_a_fetch_in_parts(three, local, profile):
    def draws(client):
        rng = client.generator(1, profile=profile)
        return [rng.uniform(size).tobytes() for size in (3, 6_000_001, 3)], rng.state_dict()

    with tensorgen.Client([replica.address for replica in three]) as client:
        assert draws(client) == draws(local)


@pytest.mark.parametrize(
    ("profile", "operation"), [(profile, name) for profile, each in FRAMEWORKS.items() for name in each.operations]
)
def test_a_framework_is_split_exactly_where_a_late_part_costs_nothing_more(local, profile, operation):
    size, card = 2**23, Gpu(132, 2048) if profile is Profile.TORCH_CUDA else None
    arguments = {"linspace": (0, 1, size), "uniform": (size, 0, 1)}.get(operation, (size,))
    declared, states = FRAMEWORKS[profile].operations[operation], [None, b""][: 1 + CONVENTIONS[profile].has_sequence]
    bounds = [{}, {"low": -1}][: 1 + (operation == "normal" and bool(declared.options))]
    wide = [dtype for dtype in declared.dtypes if dtype.itemsize >= 4]
    for dtype, state, options in itertools.product(wide, states, bounds):
        recipe = RECIPES[operation](
            *arguments, profile=profile, gpu=card, dtype=dtype, **USUAL.get(operation, {}), **options
        )
        request = Request.of(recipe, state=None if operation == "linspace" else state)
        with contextlib.closing(local._engine.host.open(job_of(request, size // 2))) as cursor:
            assert Transfer.of(request).can_split == (cursor.skip == 0 and cursor.memory < size), request


def test_what_would_cost_each_replica_the_whole_is_not_split():
    backwards = Request.of(Uniform(2**24, profile="numpy"), select=np.s_[::-1])
    indices = Request.of(Uniform(2**40), select=np.arange(2**23))
    assert not any(Transfer.of(request).can_split for request in (backwards, indices))


def test_one_replica_gets_one_call(fetch, expected):
    with fleet(1, "--max-streams=1") as (replica,):
        assert np.array_equal(fetch(replica.address, LARGE), expected)
        assert expected.nbytes < sent([replica])[0] < expected.nbytes + CHUNK_BYTES
        assert metric(replica.metrics_address, "calls_total") == served(replica) == 1


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_others_finish_for_a_replica_that_dies_or_freezes(target_of, fetch, expected, number):
    with fleet(2) as replicas, ThreadPoolExecutor(1) as thread:
        result = thread.submit(fetch, target_of(replicas), LARGE)
        wait_until(lambda: metric(replicas[0].metrics_address, "streams"))
        replicas[0].send(number)
        assert np.array_equal(result.result(), expected)
    assert not [thread for thread in threading.enumerate() if thread.name == "tensorgen-part"]


def test_a_slow_replica_hands_over_most_of_its_part(fetch, expected):
    with fleet(2) as replicas, ThreadPoolExecutor(1) as thread:
        result = thread.submit(fetch, [replica.address for replica in replicas], LARGE)
        while not result.done():
            for number, seconds in ((signal.SIGSTOP, 0.3), (signal.SIGCONT, 0.004)):
                replicas[0].send(number)
                time.sleep(seconds)
        assert np.array_equal(result.result(), expected)
        assert sent(replicas)[1] > 0.75 * expected.nbytes


def test_a_busy_replica_leaves_its_part_to_the_others(target_of, fetch, expected):
    with fleet(2, "--max-streams=1") as replicas, occupied(replicas[0]):
        assert np.array_equal(fetch(target_of(replicas), LARGE), expected)


def test_errors_are_those_of_a_single_call(three, fetch):
    addresses = [replica.address for replica in three]
    with pytest.raises(tensorgen.InvalidArgument, match="device='tpu'"):
        fetch(addresses, LARGE, device="tpu")
    with pytest.raises(tensorgen.DeadlineExceeded, match=r"timeout=0\.01"):
        fetch(addresses, Normal(2**28), {"timeout": 0.01})
    with fleet(2, "--max-streams=1") as replicas:
        addresses = [replica.address for replica in replicas]
        with occupied(*replicas), pytest.raises(tensorgen.ResourceExhausted, match="--max-streams"):
            fetch(addresses, LARGE, {"timeout": 2})
    with pytest.raises(tensorgen.Unavailable, match="gave up"):
        fetch(addresses, LARGE, {"retry": Retry(rounds=2)})
