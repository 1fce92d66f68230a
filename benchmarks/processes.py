"""Servers in processes of their own, on loopback."""

from __future__ import annotations

import contextlib
import re
import subprocess
import sys
import threading
from collections.abc import Iterator

import psutil


@contextlib.contextmanager
def _running(pattern: str, *arguments: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            assert process.stdout is not None
            port = next(match[1] for line in process.stdout if (match := re.search(pattern, line)))
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield f"127.0.0.1:{port}", psutil.Process(process.pid)
        finally:
            process.kill()


def tensorgen_server(*flags: str) -> contextlib.AbstractContextManager[tuple[str, psutil.Process]]:
    """`tensorgen serve`, with the cpu backend unless the flags say otherwise: its address and process."""
    flags = "--listen=127.0.0.1:0", "--backends=cpu", *flags
    return _running(r"listening on [\d.]+:(\d+)", "tensorgen_server", "serve", *flags)


def peer_server(name: str) -> contextlib.AbstractContextManager[tuple[str, psutil.Process]]:
    """One of `benchmarks.peers`."""
    return _running(r"^(\d+)$", f"benchmarks.peers.{name}")


def peak_memory(process: psutil.Process) -> int:
    """The most that the process has held, in bytes."""
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024
