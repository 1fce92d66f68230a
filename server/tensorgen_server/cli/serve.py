"""`tensorgen serve`."""

from __future__ import annotations

import asyncio
import dataclasses
import logging
import os
import signal
import sys
from argparse import Namespace

from tensorgen_server.cores import usable_cores
from tensorgen_server.processes.supervisor import Supervisor
from tensorgen_server.service.telemetry import logs
from tensorgen_server.settings import Settings

if sys.platform == "win32":
    from asyncio import run as _run
else:
    from uvloop import run as _run  # takes some 7% off a small call


def run(options: Namespace) -> int:
    """Serves until SIGTERM or SIGINT, and then drains."""
    settings = Settings.checked(**{field.name: getattr(options, field.name) for field in dataclasses.fields(Settings)})
    # Until the loop takes the signal over, there is nothing to drain; and as process 1 we would ignore it.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if options.cpu_target == "portable":
        _compile_portably(every_level=options.check)
    logs.configure(options.log_level, options.log_format)
    for warning in options.warnings:
        logging.getLogger(__name__).warning(warning)
    if (processes := options.processes or usable_cores()) == 1:
        _run(_serve(settings, options.check))
    else:
        Supervisor(settings, processes, options.log_level, options.log_format).run(options.check)
    return 0


def _compile_portably(every_level: bool) -> None:
    """Aims at the best level that this processor has. One that has none compiles for itself.

    This must happen before Numba is imported.
    """
    from tensorgen_server.compiler import portable

    if level := portable.best_level():
        for name, value in portable.variables_for(level).items():
            os.environ.setdefault(name, value)
        if every_level:
            import tensorgen_server.backends.cpu  # noqa: F401  (which has every kernel)
            from tensorgen_server.compiler.warm_up import cache_portably

            cache_portably()


async def _serve(settings: Settings, only_check: bool) -> None:
    from tensorgen_server.service.lifecycle import serving

    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    async with serving(settings, owns_process=True):
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))  # Windows has no add_signal_handler
        if not only_check:
            await stop.wait()
