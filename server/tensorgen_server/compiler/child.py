"""A child process that compiles kernels into the cache, and its parent's handle on it.

The parent writes one line for each kernel, with its module and name. The child answers with one line, which carries the
entries that it could not write to disk. The child exits as soon as its input closes, so it never outlives its parent.
"""

from __future__ import annotations

import base64
import collections
import contextlib
import importlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from typing import IO, Any, cast

from tensorgen_server.compiler import cache
from tensorgen_server.compiler.jit import KERNELS, signature_of

_ANSWER = b"tensorgen compiled: "
"""Marks an answer among the child's other output, such as warnings."""


class Child:
    """A compiling process. Use it from one thread at a time, except for `kill`."""

    def __init__(self, variables: dict[str, str]) -> None:
        own = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1", "OPENBLAS_NUM_THREADS": "1"}
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            env=os.environ | own | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._output = cast(IO[bytes], self._process.stdout)

    def compile(self, kernel: Any) -> None:
        """Waits until a kernel is in the cache. Raises ChildProcessError if the process has died."""
        with contextlib.suppress(OSError):  # it has died, and its output says why
            self._requests.write(f"{_name_of(kernel)}\n".encode())
            self._requests.flush()
        last_lines: collections.deque[bytes] = collections.deque(maxlen=3)
        for line in self._output:
            _, is_answer, entries = line.partition(_ANSWER)
            if is_answer and line.endswith(b"\n"):
                cache.in_memory.update(pickle.loads(base64.b64decode(entries)))
                return
            last_lines.append(line)
        output = b"".join(last_lines)[-300:].decode(errors="replace")
        raise ChildProcessError(f"a compiling process ended with status {self._process.wait()}: {output!r}")

    def kill(self) -> None:
        """Ends the process, and so any call of `compile`."""
        self._process.kill()

    def close(self) -> None:
        """Ends the process and closes its pipes."""
        with contextlib.suppress(OSError), self._process:  # a request to a dead process may still be buffered
            self.kill()


def _name_of(kernel: Any) -> str:
    return f"{kernel.py_func.__module__} {kernel.py_func.__name__}"


def _read_requests(requests: queue.SimpleQueue[str]) -> None:
    # Unbuffered, since Python aborts at exit if a daemon thread holds the lock of sys.stdin's buffer.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as lines:
        for line in lines:
            requests.put(line.decode().strip())
    os._exit(0)


def _main() -> None:
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests,), daemon=True).start()
    while name := requests.get():
        importlib.import_module(name.split()[0])
        for kernel in KERNELS:
            if _name_of(kernel) == name:
                kernel.compile(signature_of(kernel))
        sys.stdout.buffer.write(_ANSWER + base64.b64encode(pickle.dumps(cache.in_memory)) + b"\n")
        sys.stdout.buffer.flush()
        cache.in_memory.clear()


if __name__ == "__main__":
    _main()
