"""Starting and stopping."""

import os
import signal
import socket
import sys

import numpy as np
import pytest

import tensorgen
from benchmarks.fleet.sockets import free_port
from tensorgen import Retry, Uniform
from tensorgen_server import Server
from tests.support.processes import TENSORGEN, ServerProcess, run, wait_until
from tests.support.raw import is_draining


def test_sigterm_turns_health_off_refuses_new_calls_and_lets_a_stream_finish(local):
    recipe = Uniform(2**25, seed=1)
    with ServerProcess() as server, tensorgen.Client(server.address, retry=Retry(rounds=1)) as client:
        assert run(*TENSORGEN, "health", "--server", server.address).returncode == 0
        stream = client.stream(recipe)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: is_draining(server.address))
        assert "NOT_SERVING" in run(*TENSORGEN, "health", "--server", server.address, check=False).stderr
        with pytest.raises(tensorgen.Unavailable, match="stopping"):
            client.uniform(1)
        assert np.array_equal(np.concatenate(list(stream)), local.fetch(recipe))
        assert server.process.wait(60) == 0
    assert run(*TENSORGEN, "health", "--server", server.address, check=False).returncode == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stream_that_outlasts_the_grace_period_is_cut(number):
    with ServerProcess("--grace=0.2") as server, tensorgen.Client(server.address, retry=Retry(rounds=1)) as client:
        stream = client.stream(Uniform(10**11))
        server.process.send_signal(number)
        assert server.process.wait(60) == 0
        with pytest.raises(tensorgen.Unavailable):
            list(stream)
    assert not [line for line in server.lines if "Traceback" in line]


WITHOUT_UNIX = """
import asyncio, os, signal, sys, types

def lacking(*_):
    raise NotImplementedError

asyncio.SelectorEventLoop.add_signal_handler = lacking
sys.modules["uvloop"] = types.SimpleNamespace(run=asyncio.run)
del signal.SIGHUP, signal.SIGKILL, os.sched_getaffinity, os.sysconf
from tensorgen_server.cli.main import main
sys.exit(main())
"""


def test_it_serves_and_drains_without_the_calls_that_windows_lacks():
    with ServerProcess(command=[sys.executable, "-c", WITHOUT_UNIX]) as server:
        with tensorgen.Client(server.address) as client:
            assert client.linspace(0, 1, 3).tolist() == [0, 0.5, 1]
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0


@pytest.mark.parametrize(
    ("flag", "env", "complaint"),
    [
        ("--listen=BUSY", {}, "Address already in use"),
        ("--metrics-listen=BUSY", {}, "--metrics-listen="),
        ("--listen=50051", {}, "HOST:PORT"),
        ("--max-streams=0", {}, "--max-streams='0': expected a whole number above 0"),
        ("--grace=1", {"TENSORGEN_MAX_MEMORY": "lots"}, "--max-memory='lots'"),
        ("--grace=1", {"TENSORGEN_LOG_LEVEL": "loud"}, "one of info, debug"),
        ("--backends=tpu", {}, "one of cpu, cuda, numpy, opencl"),
        ("--device=tpu", {"TENSORGEN_BACKENDS": "numpy"}, "one of cpu, numpy, auto"),
        ("--colour", {}, "unrecognized"),
    ],
)
@pytest.mark.slow
def test_a_bad_start_is_one_line(server, flag, env, complaint):
    result = run(
        *TENSORGEN, "serve", "--listen=127.0.0.1:0", flag.replace("BUSY", server.address), env=env, check=False
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert complaint in result.stderr


def test_an_embedded_server_raises_what_stops_it_and_frees_its_port(server):
    with pytest.raises(tensorgen.InvalidArgument, match="in use"):
        Server(server.address).start()
    with pytest.raises(tensorgen.InvalidArgument, match="max_streams"):
        Server(max_stream=1)
    again = Server(f"127.0.0.1:{free_port()}", backends="cpu")
    for _ in range(2):
        with again, again.client() as client:
            assert client.linspace(0, 1, 2).tolist() == [0, 1]


def test_an_embedded_server_leaves_its_programs_sockets_as_they_are():
    with socket.socket() as bystander:
        socket.setdefaulttimeout(60)
        try:
            with Server(backends="cpu"):
                assert os.get_blocking(bystander.fileno())
        finally:
            socket.setdefaulttimeout(None)
