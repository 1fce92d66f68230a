"""Logs when the process runs out of file descriptors. gRPC and the event loop then drop connections silently."""

from __future__ import annotations

import asyncio
import errno
import logging
import os

_log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.5
_REPEAT_SECONDS = 60


async def watch() -> None:
    """Tries to open a file periodically, until it is cancelled."""
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        try:
            os.close(os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                _log.error("out of file descriptors, so new connections fail: raise `ulimit -n` (%s)", error.strerror)
                await asyncio.sleep(_REPEAT_SECONDS)
