"""`tensorgen serve` and `tensorgen compile` fill the cache from several child processes."""

import json
import signal

import pytest

from tensorgen import InvalidArgument
from tensorgen_server.compiler import portable, warm_up
from tests.compiler.tiny import COMMAND, LAZY, NAMES, SERVE, finish, has_ended
from tests.support.processes import wait_until

MIB = 2**20


def messages(log):
    return [json.loads(line)["message"].partition(" on ")[0] for line in log.splitlines()]


@pytest.mark.parametrize(
    ("cores", "memory", "limit", "expected"),
    [(2, 9999, "", 2), (96, 99999, "", 8), (96, 1100, "", 2), (96, 300, "", 1), (96, 99999, "3", 3), (2, 9999, "3", 2)],
)
def test_the_children_fit_the_cores_and_the_memory(monkeypatch, cores, memory, limit, expected):
    monkeypatch.setattr(warm_up, "usable_cores", lambda: cores)
    monkeypatch.setattr(warm_up, "available_memory", lambda: memory * MIB)
    monkeypatch.setenv("TENSORGEN_MAX_COMPILERS", limit)
    assert warm_up.max_children() == expected


@pytest.mark.parametrize("limit", ["0", "-1", "all"])
def test_a_bad_limit_is_refused(monkeypatch, limit):
    monkeypatch.setenv("TENSORGEN_MAX_COMPILERS", limit)
    with pytest.raises(InvalidArgument, match="TENSORGEN_MAX_COMPILERS"):
        warm_up.max_children()


@pytest.mark.slow
def test_a_server_compiles_in_parallel_and_shares_the_work_with_a_rank(tiny):
    server = tiny.start(*SERVE, "--check", HOLD="1")
    compilers = tiny.wait_for_compilers(2)  # both are now inside a compilation
    assert [compiler.ppid() for compiler in compilers] == [server.pid] * 2
    rank = tiny.start(LAZY)
    assert "waiting for another process" in rank.stderr.readline()
    tiny.release()
    assert finish(rank)[0] == "42\n"
    assert messages(finish(server)[1]) == ["compiling 2 kernels", "listening", "stopping"]
    assert tiny.compiled() == NAMES


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_a_signal_ends_a_server_and_its_compilers(tiny, number, status):
    server = tiny.start(*SERVE, HOLD="1")
    tiny.callback(tiny.release)
    compilers = tiny.wait_for_compilers(2)
    server.send_signal(number)
    assert server.wait(120) == status
    wait_until(lambda: all(map(has_ended, compilers)))
    assert "Traceback" not in server.stderr.read()


@pytest.mark.slow
def test_a_server_compiles_what_a_killed_child_left(tiny):
    server = tiny.start(*SERVE, "--check", HOLD="1")
    tiny.wait_for_compilers(2)[0].kill()
    tiny.release()
    assert "since a child could not: a compiling process ended with status -9" in finish(server)[1]
    assert tiny.compilations()[2:] == [(tiny.compilations()[0][0], server.pid)]


@pytest.mark.slow
def test_with_an_unwritable_cache_a_server_gets_its_kernels_from_the_children_and_the_command_fails(tiny):
    tiny.cache.write_text("not a folder, which stops root too")
    server = tiny.start(*SERVE, "--check")
    assert messages(finish(server)[1]) == ["compiling 2 kernels", "listening", "stopping"]
    assert server.pid not in dict(tiny.compilations()).values()
    command = tiny.start(COMMAND, "compile")
    assert command.communicate()[1].endswith(": Not a directory\n")
    assert (command.returncode, tiny.compiled()) == (1, NAMES)


@pytest.mark.slow
@pytest.mark.skipif(not portable.best_level(), reason="needs AVX2")
def test_the_command_caches_both_portable_levels_for_servers_and_embedded_clients(tiny):
    output, errors = tiny.run(COMMAND, "compile", "--cpu-target=portable")
    (folder,) = tiny.cache.iterdir()
    assert (output, errors) == (f"the kernels for x86-64-v4 and x86-64-v3 are in {folder}\n", "")
    assert messages(tiny.run(*SERVE, "--check", TENSORGEN_CPU_TARGET="portable")[1]) == ["listening", "stopping"]
    assert tiny.run(LAZY, TENSORGEN_CPU_TARGET="portable") == ("42\n", "")
    assert tiny.run(LAZY, **portable.variables_for("x86-64-v3")) == ("42\n", "")
    assert tiny.compiled() == sorted(2 * NAMES)
