"""Devices that tests control, and skipping where a real one is absent."""

import os
import threading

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
        self.fills = []  # the seed of each step's recipe
        self.open_cursors = set()

    def open(self, job):
        return _ScriptedCursor(self, super().open(job), getattr(job.recipe, "seed", None))


class _ScriptedCursor(Cursor):
    def __init__(self, device, inner, seed):
        self.device, self.inner, self.seed, self.memory = device, inner, seed, device.memory
        device.open_cursors.add(self)

    def fill(self, out):
        device = self.device
        if not device.running.is_set():
            device.waiting.set()
            assert device.running.wait(60)
        if device.fail_after is not None and len(device.fills) >= device.fail_after:
            raise RuntimeError("the card fell off the bus")
        device.fills.append(self.seed)
        return self.inner.fill(out)

    def close(self):
        self.device.open_cursors.remove(self)
