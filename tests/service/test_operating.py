"""What an operator types, and what the server tells them."""

import contextlib
import json
import socket
import subprocess

import pytest

import tensorgen
from benchmarks.fleet.sockets import free_port
from tensorgen import InvalidArgument
from tensorgen_server import Server
from tensorgen_server.cli.parser import parse
from tensorgen_server.settings import Settings
from tests.support.http import SMALL_URL, ask
from tests.support.processes import TENSORGEN, ServerProcess, metric, run, wait_until


def test_the_version_is_in_the_log_the_metrics_and_the_device_list():
    version = run(*TENSORGEN, "--version").stdout.split()[1]
    with ServerProcess("--max-streams=7") as server, tensorgen.Client(server.address) as client:
        assert server.logged("listening on")[0]["version"] == client.devices()[0].server_version == version
        assert metric(server.metrics_address, "build_info", version=version) == 1
        assert metric(server.metrics_address, "streams_limit") == 7
        assert f"server version {version}" in run(*TENSORGEN, "devices", "--server", server.address).stdout


def test_a_server_whose_log_nobody_reads_still_serves_and_exits():
    flags = "--listen=127.0.0.1:0", "--http-listen=127.0.0.1:0", "--backends=cpu", "--log-level=debug"
    with subprocess.Popen([*TENSORGEN, "serve", *flags], stderr=subprocess.PIPE) as server:
        try:
            address = json.loads(next(line for line in server.stderr if b"listening on" in line))["http"]
            for _ in range(1000):  # their lines are several times the 64 KiB that a pipe holds
                assert ask(address, SMALL_URL).status == 200
            server.terminate()
            assert server.wait(60) == 0
        finally:
            server.kill()


def test_running_out_of_descriptors_is_logged_once():
    with ServerProcess(command=("prlimit", "--nofile=64", *TENSORGEN)) as server:
        with contextlib.ExitStack() as stack:
            for _ in range(64):
                stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            wait_until(lambda: server.logged("out of file descriptors"))
        with tensorgen.Client(server.address) as client:
            client.wait_until_ready(60)
    assert len(server.logged("out of file descriptors")) == 1


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("30", 30), ("30s", 30), (" 2.5 S", 2.5), ("500ms", 0.5), ("5m", 300), ("5min", 300), ("1h30m", 5400), ("0s", 0)],
)
def test_a_duration(text, seconds):
    assert Settings.checked(grace=text).grace == parse(["health", "--timeout", text]).timeout == seconds


@pytest.mark.parametrize("text", ["s", "-1s", "1m30", "1,5s", "3 weeks", "inf", "9" * 400 + "h"])
def test_a_bad_duration(text):
    with pytest.raises(InvalidArgument, match=r"grace=.*such as 500ms"):
        Settings.checked(grace=text)


def test_a_port_alone_is_every_interface():
    port = free_port()
    with Server(f":{port}", backends="cpu"):
        for address in (f"127.0.0.2:{port}", f":{port}"):
            assert run(*TENSORGEN, "health", address).stdout == "SERVING\n"
        assert run(*TENSORGEN, "health", env={"TENSORGEN_LISTEN": f":{port}"}).stdout == "SERVING\n"
    assert run(*TENSORGEN, "health", f"127.0.0.1:{port}", check=False).returncode == 1


def test_unix_sockets(tmp_path, monkeypatch, local):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as killed:
        killed.bind("g")
    with Server("unix:g", http_listen="unix:h", backends="cpu") as server, server.client() as client:
        expected = local.uniform(3, seed=1).tobytes()
        assert client.uniform(3, seed=1).tobytes() == expected
        assert run(*TENSORGEN, "health", server.address).stdout == "SERVING\n"
        with socket.socket(socket.AF_UNIX) as web:
            web.connect("h")
            web.sendall(b"GET /v1/uniform.bin?shape=3&seed=1 HTTP/1.0\r\n\r\n")
            assert b"".join(iter(lambda: web.recv(9999), b"")).endswith(expected)
        (tmp_path / "notes").write_text("mine")
        for taken in ("unix:g", f"unix://{tmp_path}/notes"):
            with pytest.raises(InvalidArgument, match=r"already in use|too long"):
                Server(taken, backends="cpu").start()
        assert server.client().uniform(3).size == 3
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    refused = run(*TENSORGEN, "serve", "--listen=unix:g", "--processes=2", check=False)
    assert (refused.returncode, "cannot share a Unix socket" in refused.stderr) == (2, True)


def test_a_misspelt_variable_gets_the_nearest_name():
    env = {
        "TENSORGEN_MAX_STREAM": "8",
        "tensorgen_token_file": "x",
        "TENSORGEN_SEED": "1",
        "TENSORGEN_TOKEN": "x",
        **dict.fromkeys(("TENSORGEN_SERVICE_HOST", "TENSORGEN_SERVICE_PORT", "TENSORGEN_PORT"), "from Kubernetes"),
    }
    expected = [
        "TENSORGEN_MAX_STREAM is ignored: did you mean TENSORGEN_MAX_STREAMS?",
        "tensorgen_token_file is ignored: did you mean TENSORGEN_TOKEN_FILE?",
    ]
    with ServerProcess(env=env) as server:
        assert [json.loads(line)["message"] for line in server.complaints()] == expected
    assert run(*TENSORGEN, "uniform", 1, env=env).stderr.splitlines() == [
        f"tensorgen: warning: {each}" for each in expected
    ]
