"""The CUDA dialect and the code that launches it, where there is no card."""

import contextlib
import re

import numpy as np
import pytest

from tensorgen import Normal, Uniform
from tensorgen.values.requests import CHUNK_BYTES, Request
from tensorgen_server import Server
from tensorgen_server.backends.accelerator import LARGE_PIECE_BYTES
from tensorgen_server.backends.jobs import job_of
from tensorgen_server.backends.known_answers import self_test
from tensorgen_server.conformance import BackendConformance
from tests.support import cuda_on_host
from tests.support.processes import run
from tests.support.strategies import assert_same

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return cuda_on_host.build(tmp_path_factory.mktemp("cuda"))


@pytest.fixture
def card(library):
    with contextlib.closing(cuda_on_host.HostCard(library)) as card:
        yield card


class TestCudaDialect(BackendConformance):
    @pytest.fixture
    def device(self):
        return "hostcard"

    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, library):
        with Server(backends="numpy", devices=[cuda_on_host.HostCard(library)]) as server, server.client() as client:
            yield client


def test_the_self_test_reaches_every_kernel(library, card):
    self_test(card)
    exported = set(re.findall(r" T (\w+)", run("nm", "--dynamic", library).stdout))
    assert card.launched == exported - {"run", "_init", "_fini"}


@pytest.mark.parametrize("recipe", [Uniform(2**25 + 5, -1, 3, seed=1, dtype="bfloat16"), Normal(2**24 + 5, seed=1)])
@pytest.mark.parametrize(("room", "piece"), [(CHUNK_BYTES, CHUNK_BYTES), (2**28, LARGE_PIECE_BYTES)])
def test_only_a_large_buffer_is_filled_in_large_pieces(card, local, recipe, room, piece):
    got, done, cursor = np.zeros(recipe.size, recipe.dtype.dtype), 0, card.open(job_of(Request.of(recipe)))
    while done < got.size:
        done += cursor.fill(got[done : done + room // got.itemsize])
    assert_same(got, local.fetch(recipe))
    assert card.stage_sizes == [piece] * 3
