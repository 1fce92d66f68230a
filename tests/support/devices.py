"""Devices that tests control, and skipping where a real one is absent."""

import os
import threading
import time

import pytest

from tensorgen_server.backends.reference import ReferenceDevice
from tensorgen_server.interface import Cursor


def require(client, backend):
    """The name of the backend's first device. Its absence skips the test, unless TEST_DEVICES lists the backend."""
    info = next(info for info in client.devices() if info.name.partition(":")[0] == backend)
    if not info.available:
        is_absent = info.name == backend and backend not in os.environ.get("TEST_DEVICES", "").split(",")
        (pytest.skip if is_absent else pytest.fail)(f"no {backend} device: {info.problem}")
    return info.name


def install_backends(folder, module, source, *entries):
    """A plug-in for processes that have the folder on their path."""
    (folder / f"{module}.py").write_text(source)
    (folder / f"{module}-1.dist-info").mkdir()
    (folder / f"{module}-1.dist-info/METADATA").write_text(f"Name: {module}\nVersion: 1\n")
    (folder / f"{module}-1.dist-info/entry_points.txt").write_text("\n".join(["[tensorgen.backends]", *entries]))


class ScriptedDevice(ReferenceDevice):
    """Gives the right bytes, a few at a time, and can be paused, broken and watched."""

    description = "scripted"

    def __init__(self, name="fake:0"):
        self.name = name
        self.running = threading.Event()
        self.running.set()
        self.waiting = threading.Event()
        self.fail_after = None
        self.memory = 0
        self.idle_steps = 0  # of 5 ms, before a cursor's first element
        self.fills = []  # the seed of each step's recipe
        self.open_cursors = set()

    def open(self, job):
        return _ScriptedCursor(self, super().open(job), getattr(job.recipe, "seed", None))


class _ScriptedCursor(Cursor):
    def __init__(self, device, inner, seed):
        self.device, self.inner, self.seed, self.memory = device, inner, seed, device.memory
        self.idle_steps = device.idle_steps
        device.open_cursors.add(self)

    def fill(self, out):
        device = self.device
        if not device.running.is_set():
            device.waiting.set()
            assert device.running.wait(60)
        if device.fail_after is not None and len(device.fills) >= device.fail_after:
            raise RuntimeError("the card fell off the bus")
        if self.idle_steps:
            self.idle_steps -= 1
            time.sleep(0.005)
            return 0
        device.fills.append(self.seed)
        return self.inner.fill(out)

    def close(self):
        self.device.open_cursors.remove(self)
