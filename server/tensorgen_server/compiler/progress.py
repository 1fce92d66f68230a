"""Shows on a terminal that kernels are being compiled. The line is erased when they are done."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator

from tensorgen.values.locks import Lock

_HIDING_VARIABLE = "TQDM_DISABLE"

_lock = Lock(threading.RLock)


def hide() -> None:
    """Turns the display off, in this process and in those that it starts."""
    os.environ[_HIDING_VARIABLE] = "1"


def status(text: str) -> contextlib.AbstractContextManager[object]:
    """Shows a line of text during the block."""
    return _showing(text, "{desc}", total=1, delay=0)


def bar(text: str, total: int) -> contextlib.AbstractContextManager[Callable[[int], object]]:
    """Shows a bar during the block, and yields a function that sets how many of `total` are done."""
    # Another thread writes the server's log. The delay lets the line that announces this work come first.
    return _showing(text, "{l_bar}{bar}| {n}/{total} [{elapsed}]", total, delay=0.1)


@contextlib.contextmanager
def _showing(text: str, layout: str, total: int, delay: float) -> Iterator[Callable[[int], object]]:
    if os.environ.get(_HIDING_VARIABLE) or not _has_terminal():
        yield lambda done: None
        return
    from tqdm import tqdm

    # This may run in a user's program. tqdm would leave a monitor thread there, and its default lock would make a
    # later multiprocessing.set_start_method() fail.
    kind = type("Bar", (tqdm,), {"monitor_interval": 0})
    kind.set_lock(_lock.current)  # type: ignore[attr-defined]
    with kind(desc=f"tensorgen: {text}", total=total, bar_format=layout, delay=delay, miniters=0, leave=False) as shown:
        yield lambda done: shown.update(done - shown.n)


def _has_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # a program may have closed sys.stderr, or replaced it with any object
        return False
