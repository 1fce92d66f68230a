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
from tensorgen_server.service.telemetry.exposition import exposing
from tensorgen_server.settings import Settings

_TICK = 0.05
_TICKS_PER_POLL = 10
_PATIENCE = 1.0
"""How long a poll waits for answers."""
_HUNG_AFTER = 10
"""Seconds without an answer. Only time in polls counts, since the clock keeps running while a container is paused."""
_RESTART_AFTER = 1.0
"""The minimum number of seconds between two starts of a child."""
_MAX_FAILED_STARTS = 3
_TIME_TO_EXIT = 3.0

_log = logging.getLogger(__name__)


class _Child:
    """One process, from its start to its death."""

    def __init__(self, start: Start, failed_before: int = 0) -> None:
        self.start = start
        self.started = time.monotonic()
        self.has_served = False
        self._failed_before = failed_before
        self.report: Report | None = None
        """The child's latest report, or None until it serves."""
        self.error: TensorgenError | None = None
        self.waited = 0.0
        self._is_asked = True
        self._connection, theirs = multiprocessing.Pipe()
        variables = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
        if start.ledger.process > 0:
            # These children start together. If the cache is read-only, each of them compiles every kernel again.
            variables["TENSORGEN_MAX_COMPILERS"] = "1"
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "tensorgen_server.processes.child", str(theirs.fileno())],
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), start.ledger.descriptor),
            )
        self._connection.send(start)

    @property
    def failed_starts(self) -> int:
        """Counts the consecutive children with this number that died before serving. Valid once this one is dead."""
        return 0 if self.has_served else self._failed_before + 1

    def ask(self, poll: Poll) -> None:
        """Sends a poll, unless the last one is still unanswered."""
        if not self._is_asked:
            self._is_asked = True
            with contextlib.suppress(OSError):  # it has died
                self._connection.send(poll)

    def listen(self, seconds: float = 0) -> None:
        """Receives the pending answer, if it comes in time."""
        with contextlib.suppress(EOFError, OSError):
            if not self._connection.poll(seconds):
                self.waited += seconds
            elif isinstance(answer := self._connection.recv(), Report):
                self.report = answer
                self.waited = 0
                self._is_asked = False
                self.has_served = True
            else:
                self.error = answer

    def ending(self) -> str:
        """Returns why the process ended."""
        self.listen()
        code = self.process.returncode
        return str(self.error or (signal.strsignal(-code) if code < 0 else f"exit status {code}"))


class Supervisor(Collector):
    """Runs a server's processes.

    Only `collect` may be called outside the main thread, since a child dies with the thread that started it.
    """

    def __init__(self, settings: Settings, processes: int, log_level: str, log_format: str) -> None:
        if sys.platform != "linux":
            raise InvalidArgument.about("processes", processes, "1: only Linux spreads a port over processes")
        self._settings = settings
        self._ledger = Ledger.new(processes)
        self._logging = log_level, log_format
        self._children: list[_Child] = []
        self._of_the_dead: list[prometheus.Metric] = []
        self._lock = threading.RLock()
        self._are_started = False
        self._is_stopping = False
        self._own = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._own)
        self._restarts = prometheus.Counter("tensorgen_process_restarts", "Processes replaced.", registry=self._own)
        serving = prometheus.Gauge("tensorgen_processes", "Processes that are serving.", registry=self._own)
        serving.set_function(lambda: len(self._reports()))

    def run(self, only_check: bool) -> None:
        """Serves until SIGTERM or SIGINT, and then drains."""
        settings = self._settings
        registry = prometheus.CollectorRegistry()
        registry.register(self)
        if settings.metrics_listen:
            ports.check_free("metrics_listen", settings.metrics_listen)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_is_stopping", True))
        with contextlib.ExitStack() as stack:
            address = stack.enter_context(ports.claimed("listen", settings.listen))
            http = settings.http_listen and stack.enter_context(ports.claimed("http_listen", settings.http_listen))
            metrics = stack.enter_context(exposing(settings.metrics_listen, registry, self._is_ready))
            stack.callback(self._drain)
            settings = dataclasses.replace(settings, listen=address, http_listen=http)
            self._start(settings, range(1))  # which compiles the kernels for the others
            self._start(settings, range(1, self._ledger.processes))
            if not self._is_stopping:
                with self._lock:
                    self._poll()  # takes any answer that was still due
                    self._are_started = True
                    self._poll()
                logs.announce(settings, address, http, metrics, self._reports()[0].healthy)
            self._watch_while(lambda: not (self._is_stopping or only_check), self._replace)

    def _is_ready(self) -> bool:
        return self._are_started and not self._is_stopping and bool(self._reports())

    def _start(self, settings: Settings, numbers: Iterable[int]) -> None:
        threads = settings.threads or usable_cores()
        count = self._ledger.processes
        for number in () if self._is_stopping else numbers:
            own = dataclasses.replace(settings, threads=max(len(range(number, threads, count)), 1))
            ledger = dataclasses.replace(self._ledger, process=number)
            with self._lock:
                self._children.append(_Child(Start(own, ledger, *self._logging, os.getpid())))
        self._watch_while(lambda: not self._is_stopping and len(self._reports()) < len(self._children), self._try_again)

    def _try_again(self, child: _Child) -> None:
        """Replaces a child that died during the start, unless another would fail in the same way."""
        ending = child.ending()
        if child.error is not None and not child.has_served:
            raise child.error
        if child.failed_starts >= _MAX_FAILED_STARTS:
            raise Unavailable(f"a process did not start in {child.failed_starts} tries: {ending}")
        self._replace(child)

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
            start = child.start._replace(is_last=self._are_started)
            self._children[self._children.index(child)] = _Child(start, child.failed_starts)

    def _reports(self) -> list[Report]:
        with self._lock:
            return [child.report for child in self._children if child.report is not None]

    def _poll(self) -> None:
        poll = Poll(frozenset(name for report in self._reports() for name in report.failed), self._are_started)
        serving = [child for child in self._children if child.report is not None]
        for child in serving:
            child.ask(poll)
        for child in serving:
            child.listen(_PATIENCE / len(serving))

    def collect(self) -> list[prometheus.Metric]:
        """Returns the metrics of the whole server, for a scrape."""
        with self._lock:
            self._poll()
            living = [family for report in self._reports() for family in report.metrics]
            return totals.total([*self._own.collect(), *living, *self._of_the_dead])
