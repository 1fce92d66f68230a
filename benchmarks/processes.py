"""Servers in processes of their own."""

from __future__ import annotations

import contextlib
import re
import subprocess
import sys
import threading
from collections.abc import Iterator

import psutil

from benchmarks.fleet.networks import Host

_HERE = Host("127.0.0.1", ())


@contextlib.contextmanager
def _running(pattern: str, *arguments: str, host: Host = _HERE) -> Iterator[tuple[str, psutil.Process]]:
    command = [*host.prefix, sys.executable, "-m", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            assert process.stdout is not None
            port = next(match[1] for line in process.stdout if (match := re.search(pattern, line)))
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield f"{host.address}:{port}", psutil.Process(process.pid)
        finally:
            process.kill()


def tensorgen_server(*flags: str, host: Host = _HERE) -> contextlib.AbstractContextManager[tuple[str, psutil.Process]]:
    """`tensorgen serve`, with the cpu backend unless the flags say otherwise: its address and process."""
    flags = f"--listen={host.address}:0", "--backends=cpu", *flags
    return _running(r"listening on [\d.]+:(\d+)", "tensorgen_server", "serve", *flags, host=host)


def peer_server(name: str) -> contextlib.AbstractContextManager[tuple[str, psutil.Process]]:
    """One of `benchmarks.peers`."""
    return _running(r"^(\d+)$", f"benchmarks.peers.{name}")


def peak_memory(process: psutil.Process) -> int:
    """The most that the process has held, in bytes."""
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024
