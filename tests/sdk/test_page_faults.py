"""An embedded call finds its scratch memory where the last one left it, even in a program that does nothing else."""

import os
import platform
import sys

import pytest

from tests.support.processes import run

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="another allocator")

PROGRAM = """
import resource
import numpy as np
from tensorgen_server import LocalClient

client = {client}
for seed in range(30):
    if seed == 10:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    {call}
print((resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before) // 20)
"""


@pytest.fixture(autouse=True)
def _glibc_as_it_comes(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("MALLOC_", "GLIBC_TUNABLES"))]:
        monkeypatch.delenv(name)


def faults_of(call, client="LocalClient(threads=1)"):
    return int(run(sys.executable, "-c", PROGRAM.format(client=client, call=call)).stdout)


def test_a_call_that_repeats_faults_in_few_of_its_300_pages():
    call = "client.randperm(2**16, seed=seed, profile='paddle')"
    faults_of(call)  # which may compile, and so free large blocks of its own
    assert faults_of(call) < 30


def test_it_is_the_client_that_has_freed_pages_kept():
    """One call's arrays may happen to fit a hole in the heap. These 3,072 pages cannot."""
    call = "[np.ones(2**17) for _ in range(12)]"
    assert faults_of(call) < 30
    assert faults_of(call, client="None") > 2000
