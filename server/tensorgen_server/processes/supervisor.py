"""Starts a server's processes, replaces those that die or hang, and reports on them all."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable

import prometheus_client as prometheus
from prometheus_client.registry import Collector

from tensorgen.values.errors import InvalidArgument, TensorgenError, Unavailable
from tensorgen_server.cores import usable_cores
from tensorgen_server.engine.ledger import Ledger
from tensorgen_server.processes import totals
from tensorgen_server.processes.messages import Poll, Report, Start
from tensorgen_server.service import ports
from tensorgen_server.service.telemetry import logs
from tensorgen_server.service.telemetry.metrics import exposing
from tensorgen_server.settings import Settings

_TICK, _TICKS_PER_POLL = 0.05, 10
_PATIENCE = 1.0
"""How long a poll waits for answers."""
_HUNG_AFTER = 10
"""Seconds of waiting. They are counted by the poll and not by the clock, which runs on while a container is paused."""
_RESTART_AFTER = 1.0
"""Seconds from one start of a child to the next, at the least."""
_TIME_TO_EXIT = 3.0

_log = logging.getLogger(__name__)


class _Child:
    """One process, from its start to its death."""

    def __init__(self, start: Start) -> None:
        self.start, self.started = start, time.monotonic()
        self.report: Report | None = None
        """Its latest, once it serves."""
        self.error: TensorgenError | None = None
        self.waited, self._is_asked = 0.0, True
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "tensorgen_server.processes.child", str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"},
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), start.ledger.descriptor),
            )
        self._connection.send(start)

    def ask(self, poll: Poll) -> None:
        """Unless an answer is still due."""
        if not self._is_asked:
            self._is_asked = True
            with contextlib.suppress(OSError):  # it has died
                self._connection.send(poll)

    def listen(self, seconds: float = 0) -> None:
        """Takes the answer that is due, if it comes in time."""
        with contextlib.suppress(EOFError, OSError):
            if not self._connection.poll(seconds):
                self.waited += seconds
            elif isinstance(answer := self._connection.recv(), Report):
                self.report, self.waited, self._is_asked = answer, 0, False
            else:
                self.error = answer

    def ending(self) -> str:
        """Why it is gone."""
        self.listen()
        code = self.process.returncode
        return str(self.error or (signal.strsignal(-code) if code < 0 else f"exit status {code}"))


class Supervisor(Collector):
    """All but `collect` belongs to the main thread, since a child dies with the thread that started it."""

    def __init__(self, settings: Settings, processes: int, log_level: str, log_format: str) -> None:
        if sys.platform != "linux":
            raise InvalidArgument.about("processes", processes, "1: only Linux spreads a port over processes")
        self._settings, self._ledger, self._logging = settings, Ledger.new(processes), (log_level, log_format)
        self._children: list[_Child] = []
        self._of_the_dead: list[prometheus.Metric] = []
        self._lock = threading.RLock()
        self._is_stopping = False
        self._own = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._own)
        self._restarts = prometheus.Counter("tensorgen_process_restarts", "Processes replaced.", registry=self._own)
        serving = prometheus.Gauge("tensorgen_processes", "Processes that are serving.", registry=self._own)
        serving.set_function(lambda: len(self._reports()))

    def run(self, only_check: bool) -> None:
        """Serves until SIGTERM or SIGINT, and then drains."""
        settings, registry = self._settings, prometheus.CollectorRegistry()
        registry.register(self)
        if settings.metrics_listen:
            ports.check_free("metrics_listen", settings.metrics_listen)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_is_stopping", True))
        with ports.claim(settings.listen) as holder, exposing(settings.metrics_listen, registry) as metrics_address:
            address = ports.with_port(settings.listen, holder.getsockname()[1])
            try:
                self._start(address, range(1))  # which compiles the kernels for the others
                self._start(address, range(1, self._ledger.processes))
                if not self._is_stopping:
                    logs.announce(settings, address, metrics_address, self._reports()[0].healthy)
                self._watch_while(lambda: not (self._is_stopping or only_check), self._replace)
            finally:
                self._drain()

    def _start(self, address: str, numbers: Iterable[int]) -> None:
        threads, count = self._settings.threads or usable_cores(), self._ledger.processes
        for number in () if self._is_stopping else numbers:
            share = max(len(range(number, threads, count)), 1)
            settings = dataclasses.replace(self._settings, listen=address, threads=share)
            ledger = dataclasses.replace(self._ledger, process=number)
            with self._lock:
                self._children.append(_Child(Start(settings, ledger, *self._logging, os.getpid())))
        self._watch_while(lambda: not self._is_stopping and len(self._reports()) < len(self._children), _give_up)

    def _drain(self) -> None:
        for child in self._children:
            child.process.terminate()
        deadline = time.monotonic() + self._settings.grace + _TIME_TO_EXIT
        self._watch_while(lambda: bool(self._children) and time.monotonic() < deadline, self._children.remove)
        for child in self._children:
            child.process.kill()
            child.process.wait()

    def _watch_while(self, goes_on: Callable[[], bool], on_death: Callable[[_Child], None]) -> None:
        for tick in itertools.takewhile(lambda _: goes_on(), itertools.count()):
            time.sleep(_TICK)
            with self._lock:
                if tick % _TICKS_PER_POLL == 0:
                    self._poll()
                for child in list(self._children):
                    if child.process.poll() is not None:
                        self._bury(child)
                        on_death(child)
                    elif child.report is None:
                        child.listen()
                    elif child.waited >= _HUNG_AFTER:
                        child.error = Unavailable(f"it did not answer for {_HUNG_AFTER} s")
                        child.process.kill()

    def _bury(self, child: _Child) -> None:
        child.start.ledger.clear()
        if child.report is not None:
            self._of_the_dead = totals.total([*self._of_the_dead, *totals.lasting(child.report.metrics)])
            child.report = None

    def _replace(self, child: _Child) -> None:
        if time.monotonic() > child.started + _RESTART_AFTER and not self._is_stopping:
            _log.error("replacing process %d: %s", child.process.pid, child.ending())
            self._restarts.inc()
            self._children[self._children.index(child)] = _Child(child.start)

    def _reports(self) -> list[Report]:
        with self._lock:
            return [child.report for child in self._children if child.report is not None]

    def _poll(self) -> None:
        poll = Poll(frozenset(name for report in self._reports() for name in report.failed))
        serving = [child for child in self._children if child.report is not None]
        for child in serving:
            child.ask(poll)
        for child in serving:
            child.listen(_PATIENCE / len(serving))

    def collect(self) -> list[prometheus.Metric]:
        """The metrics of the whole server, for a scrape."""
        with self._lock:
            self._poll()
            living = [family for report in self._reports() for family in report.metrics]
            return totals.total([*self._own.collect(), *living, *self._of_the_dead])


def _give_up(child: _Child) -> None:
    ending = child.ending()
    raise child.error or Unavailable(f"a process did not start: {ending}")
