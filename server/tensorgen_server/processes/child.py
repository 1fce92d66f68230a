"""A child process of `--processes`. Its argument is the file descriptor of its connection to the supervisor."""

from __future__ import annotations

import asyncio
import ctypes
import os
import signal
import sys
from multiprocessing.connection import Connection
from typing import Any

import uvloop

from tensorgen.values.errors import TensorgenError
from tensorgen_server.processes.messages import Poll, Report, Start
from tensorgen_server.service.telemetry import logs

_PR_SET_PDEATHSIG = 1


async def _serve(start: Start, supervisor: Connection[Any, Poll]) -> None:
    from tensorgen_server.service.lifecycle import serving

    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    async with serving(start.settings, owns_process=True, ledger=start.ledger, is_last=start.is_last) as running:
        registry = running.engine.registry

        def report() -> None:
            metrics = list(running.metrics.registry.collect()) if start.settings.metrics_listen else []
            supervisor.send(Report([device.name for device in registry.healthy()], registry.failed(), metrics))

        async def answer(poll: Poll) -> None:
            """Answers a poll. It runs on the event loop, so that the supervisor notices if the loop is stuck."""
            await running.health.follow_others(poll.are_started, poll.failed)
            report()

        loop.add_signal_handler(signal.SIGTERM, stop.set)
        report()
        loop.add_reader(supervisor.fileno(), lambda: asyncio.run_coroutine_threadsafe(answer(supervisor.recv()), loop))
        await stop.wait()


def _main(supervisor: Connection[Any, Any]) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    start: Start = supervisor.recv()
    if os.getppid() == start.supervisor:  # otherwise the supervisor died before prctl
        logs.configure(start.log_level, start.log_format)
        try:
            uvloop.run(_serve(start, supervisor))
        except TensorgenError as error:
            supervisor.send(error)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the supervisor too
    _main(Connection(int(sys.argv[1])))
