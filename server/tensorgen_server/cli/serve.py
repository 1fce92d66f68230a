"""`tensorgen serve`."""

from __future__ import annotations

import asyncio
import dataclasses
import importlib
import logging
import os
import signal
import sys
from argparse import Namespace

from tensorgen_server.compiler import portable, progress
from tensorgen_server.cores import usable_cores
from tensorgen_server.processes.supervisor import Supervisor
from tensorgen_server.service.telemetry import logs
from tensorgen_server.settings import Settings

if sys.platform == "win32":
    from asyncio import run as _run
else:
    from uvloop import run as _run  # makes a small call about 7% faster


def run(options: Namespace) -> int:
    """Serves until SIGTERM or SIGINT, and then drains."""
    settings = Settings.checked(**{field.name: getattr(options, field.name) for field in dataclasses.fields(Settings)})
    # There is nothing to drain until the server has started. Without a handler, process 1 would ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    os.environ[portable.TARGET_VARIABLE] = options.cpu_target  # before Numba is imported
    if options.log_format == "json":
        progress.hide()
    logs.configure(options.log_level, options.log_format)
    for warning in options.warnings:
        logging.getLogger(__name__).warning(warning)
    if options.check:
        _cache_portable_levels()
    if (processes := options.processes or usable_cores()) == 1:
        _run(_serve(settings, options.check))
    else:
        Supervisor(settings, processes, options.log_level, options.log_format).run(options.check)
    return 0


def _cache_portable_levels() -> None:
    for level in portable.requested_levels():
        importlib.import_module("tensorgen_server.backends.cpu")  # which imports every kernel
        from tensorgen_server.compiler import warm_up

        warm_up.fill_cache(level)


async def _serve(settings: Settings, only_check: bool) -> None:
    from tensorgen_server.service.lifecycle import serving

    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    # asyncio's own handler of Ctrl-C only cancels this task, which would take effect after all the compiling.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    async with serving(settings, owns_process=True):
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))  # Windows has no add_signal_handler
        if not only_check:
            await stop.wait()
