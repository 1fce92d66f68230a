"""A server with little memory keeps the pages of one large request for the next, until a call needs that memory."""

import mmap
import platform
from pathlib import Path

import numpy as np
import pytest

import tensorgen
from tensorgen_server.engine.admission import Limits
from tensorgen_server.service import heap
from tensorgen_server.settings import Settings
from tests.support.processes import ServerProcess, wait_until_idle

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="another allocator")

MIB = 2**20
INDICES = np.arange(2 * MIB)[::-1]


def faulted_bytes(process):
    return int(Path(f"/proc/{process.process.pid}/stat").read_text().rpartition(")")[2].split()[7]) * mmap.PAGESIZE


def ask(process, client, times):
    for _ in range(times):
        client.uniform(2**40, seed=1, select=INDICES)
        wait_until_idle(process)


@pytest.mark.parametrize("max_memory", ["128MiB", pytest.param("1GiB", marks=pytest.mark.slow)])
def test_the_small_blocks_of_a_request_are_not_faulted_in_again(max_memory):
    """They are two of its four copies. The others are mapped anew each time, the indices perhaps in huge pages."""
    with ServerProcess(f"--max-memory={max_memory}") as process, tensorgen.Client(process.address) as client:
        ask(process, client, 4)
        before = faulted_bytes(process)
        ask(process, client, 10)
        assert (faulted_bytes(process) - before) / 10 < 2.5 * INDICES.nbytes


def test_kept_pages_are_given_back_before_a_shuffle_takes_all_the_memory():
    with ServerProcess("--max-memory=128MiB") as process, tensorgen.Client(process.address) as client:
        at_start = process.memory("RssAnon")
        ask(process, client, 4)
        assert process.memory("RssAnon") - at_start > 2 * INDICES.nbytes
        with client.stream(tensorgen.Randperm(31 * MIB, profile="torch", seed=1)) as stream:  # which holds 124 MiB
            next(stream)
            assert 124 * MIB < process.memory("RssAnon") - at_start < (124 + 32) * MIB


def test_no_pages_are_kept_when_the_resident_size_cannot_be_read(monkeypatch):
    def without_descriptors():
        raise OSError

    kept = heap.Heap(Limits(Settings(max_memory=128 * MIB)), owns_process=False)
    kept.expect_freed()
    assert kept._options is heap._KEEPING
    monkeypatch.setattr(heap, "_private_bytes", without_descriptors)
    kept.expect_freed()
    assert kept._options is heap._TIGHT
