"""`tensorgen serve` on the same port of 127.0.0.2, 127.0.0.3 and so on, as pods would be."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from multiprocessing.process import BaseProcess

from benchmarks.fleet.sockets import reserved_port, wait_for_port
from tensorgen_server.cli.main import main

_FORKS = multiprocessing.get_context("forkserver")


def _serve(flags: Sequence[str]) -> None:
    sys.exit(main(["serve", "--backends=cpu", "--log-level=warning", *flags]))


class Replica:
    """An address, and the server that has it at present, if any."""

    process: BaseProcess | None = None

    def __init__(self, host: str, port: int, metrics_port: int, flags: Sequence[str]) -> None:
        self.host, self.port, self.address, self._flags = host, port, f"{host}:{port}", flags
        self._metrics_port = metrics_port
        self.metrics_address = f"{host}:{self._metrics_port}"

    @property
    def is_alive(self) -> bool:
        """Whether its process exists, be it frozen or draining."""
        return self.process is not None and self.process.is_alive()

    def start(self, *flags: str) -> None:
        """Returns once it listens."""
        _FORKS.set_forkserver_preload(["benchmarks.fleet.warm"])
        own = f"--listen={self.address}", f"--metrics-listen={self.metrics_address}"
        self.process = _FORKS.Process(target=_serve, args=((*own, *self._flags, *flags),))
        self.process.start()
        for port in (self._metrics_port, self.port):  # a server that checks its ports opens them the other way round
            wait_for_port(self.host, port, lambda: self.is_alive)

    def send(self, number: signal.Signals) -> None:
        """A signal."""
        if self.is_alive and self.process and self.process.pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.process.pid, number)

    def wait(self) -> int | None:
        """For its exit status."""
        if self.process is not None:
            self.process.join()
        return self.process.exitcode if self.process else None

    def kill(self) -> None:
        """Returns once it is gone."""
        self.send(signal.SIGKILL)
        self.wait()


@contextlib.contextmanager
def fleet(count: int, *flags: str, started: int | None = None) -> Iterator[list[Replica]]:
    """Replicas, of which the first are started, or all. They are killed at the end of the block."""
    with reserved_port() as port, reserved_port() as metrics_port:
        replicas = [Replica(f"127.0.0.{2 + number}", port, metrics_port, flags) for number in range(count)]
        try:
            for replica in replicas[:started]:
                replica.start()
            yield replicas
        finally:
            for replica in replicas:
                replica.kill()
