"""What the SDK's shared values keep to when a process forks, and when an error is passed on."""

import sys

import pytest

from tensorgen import ResourceExhausted
from tensorgen.values.errors import about
from tests.support.processes import run

FORK_WHILE_SUMMING = """
import os, signal, threading
import numpy as np
import tensorgen
from tensorgen.values.numbers import Numbers

has_begun, may_end = threading.Event(), threading.Event()

class Slow(np.ndarray):
    def __rshift__(self, bits):
        has_begun.set()
        may_end.wait()
        return np.asarray(self) >> bits

sizes = Numbers("sizes", b"", np.ones(3, np.int64).view(Slow), 1)
threading.Thread(target=lambda: sizes.total).start()
has_begun.wait()
if not os.fork():
    signal.alarm(20)
    print(tensorgen.ShardShuffle([2, 3]).shape, flush=True)
    os._exit(0)
may_end.set()
os.wait()
"""


def test_a_child_makes_a_recipe_though_a_thread_of_its_parent_was_summing_sizes():
    assert run(sys.executable, "-c", FORK_WHILE_SUMMING).stdout == "(5,)\n"


def test_an_error_keeps_its_retry_hint_when_it_is_given_a_subject():
    with pytest.raises(ResourceExhausted, match=r"^head\.weight: busy$") as caught, about("head.weight", "model"):
        raise ResourceExhausted("busy", field="max_streams", retry_after=0.5)
    assert (caught.value.field, caught.value.retry_after) == ("model", 0.5)
