"""An embedded call finds its scratch memory where the last one left it, even in a program that does nothing else."""

import platform
import sys

import pytest

from tests.support.processes import run

PROGRAM = """
import resource
from tensorgen_server import LocalClient

client = LocalClient(threads=1)
for seed in range(30):
    if seed == 10:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    client.randperm(2**16, seed=seed, profile="paddle")
print((resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before) // 20)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="another allocator")
def test_a_call_that_repeats_faults_in_few_of_its_300_pages():
    run(sys.executable, "-c", PROGRAM)  # which may compile, and so free large blocks of its own
    assert int(run(sys.executable, "-c", PROGRAM).stdout) < 30
