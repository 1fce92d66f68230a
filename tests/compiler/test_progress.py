"""A terminal shows that kernels are being compiled, and nothing else does."""

import json

import pytest

from tests.compiler.tiny import COMMAND, SERVE, finish
from tests.support.processes import wait_until

pytestmark = pytest.mark.slow

EMBEDDED = """
import multiprocessing, threading, first
first.double(21)
multiprocessing.set_start_method("spawn")
assert threading.active_count() == 1
"""


def test_a_first_call_shows_a_line_and_erases_it_and_a_later_one_shows_nothing(tiny):
    process, shown = tiny.start_on_terminal(EMBEDDED, HOLD="1")
    wait_until(lambda: "tensorgen: compiling first.double" in shown())
    tiny.release()
    finish(process)
    *_, line, last = shown().rstrip("\r").split("\r")
    assert last == " " * len(line)
    process, shown = tiny.start_on_terminal(EMBEDDED)
    finish(process)
    assert shown() == ""


def test_a_first_call_prints_nothing_to_a_pipe(tiny):
    assert tiny.run(EMBEDDED) == ("", "")
    assert tiny.compiled() == ["first"]


def test_the_bar_counts_kernels(tiny):
    holder = tiny.start(EMBEDDED, HOLD="1")
    tiny.wait_for_compilers(1)
    process, shown = tiny.start_on_terminal(COMMAND, "compile")
    wait_until(lambda: "| 1/2 [" in shown())
    assert "tensorgen: compiling 2 kernels" in shown()
    tiny.release()
    assert finish(process)[0].startswith("the kernels for this processor are in")
    finish(holder)


def test_json_logs_stay_json_on_a_terminal(tiny):
    process, shown = tiny.start_on_terminal(*SERVE, "--check", "--log-format=json")
    finish(process)
    first, *_ = map(json.loads, shown().splitlines())
    assert (first["message"], first["processes"]) == ("compiling 2 kernels", 2)
