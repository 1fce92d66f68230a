"""Processes that share a cache compile each kernel once, and none of them can block the others."""

import signal

import psutil
import pytest

from tests.compiler.tiny import LAZY, finish, has_ended

pytestmark = pytest.mark.slow

PATIENT = "from tensorgen_server.compiler import locks; locks._MAX_WAIT_SECONDS = 3600\n" + LAZY
IMPATIENT = PATIENT.replace("3600", "0")

FORKS_WITH_THE_LOCK = """
import os, signal, first
from tensorgen_server.compiler import internals, jit, locks
with locks.holding(internals.entry_of(first.double, jit.signature_of(first.double))):
    if os.fork():
        print("held", flush=True)
    signal.pause()
"""

WITHOUT_LOCKS = """
import errno, fcntl
def refuse(*_):
    raise OSError(errno.ENOLCK, "No locks available")
fcntl.lockf = refuse
"""


def start_waiter(tiny):
    waiter = tiny.start(PATIENT)
    assert "waiting for another process to compile first.double" in waiter.stderr.readline()
    return waiter


def start_holder(tiny):
    holder = tiny.start(LAZY, HOLD="1")
    tiny.wait_for_compilers(1)
    return holder


def test_four_ranks_compile_a_kernel_once(tiny):
    holder = start_holder(tiny)
    waiters = [start_waiter(tiny) for _ in range(3)]
    tiny.release()
    assert finish(holder) == ("42\n", "INFO:tensorgen_server.compiler.internals:compiling first.double\n")
    assert [finish(waiter) for waiter in waiters] == [("42\n", "")] * 3
    assert tiny.compilations() == [("first", holder.pid)]


def test_a_killed_holder_blocks_nobody_even_if_its_forked_child_lives(tiny):
    holder = tiny.start(FORKS_WITH_THE_LOCK)
    assert holder.stdout.readline() == "held\n"
    (forked,) = psutil.Process(holder.pid).children()
    tiny.callback(forked.kill)
    waiter = start_waiter(tiny)
    holder.kill()
    assert finish(waiter)[0] == "42\n"
    assert not has_ended(forked)


def test_the_wait_for_a_suspended_holder_ends_with_ctrl_c_or_after_a_limit(tiny):
    holder = start_holder(tiny)
    holder.send_signal(signal.SIGSTOP)
    waiter = start_waiter(tiny)
    waiter.send_signal(signal.SIGINT)
    assert waiter.communicate(timeout=120)[1].endswith("KeyboardInterrupt\n")
    output, log = tiny.run(IMPATIENT)
    assert output == "42\n"
    assert "stopped waiting" in log


@pytest.mark.parametrize(
    "setup",
    [WITHOUT_LOCKS, "import sys, first; sys.platform = 'win32'; sys.modules['fcntl'] = None\n"],
    ids=["file system", "Windows"],
)
def test_kernels_are_compiled_and_cached_without_locks(tiny, setup):
    assert tiny.run(setup + LAZY)[0] == "42\n"
    assert len(list(tiny.cache.glob("*/first.double-*"))) == 1
