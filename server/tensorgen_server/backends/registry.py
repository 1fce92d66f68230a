"""Finds backends, tests their devices, and looks devices up by name."""

from __future__ import annotations

import functools
import itertools
import logging
import threading
from collections.abc import Callable, Iterable
from importlib import metadata

from tensorgen.values.errors import InvalidArgument, Unavailable, one_of
from tensorgen.values.locks import Lock
from tensorgen.values.requests import DeviceInfo
from tensorgen_server.backends.abilities import usable_kernels
from tensorgen_server.backends.known_answers import WrongBytes, self_test
from tensorgen_server.compiler import warm_up
from tensorgen_server.interface import Device
from tensorgen_server.interrupts import deferred_interrupt
from tensorgen_server.profiles import guards

ENTRY_POINT_GROUP = "tensorgen.backends"

_EXTRAS = {"cupy": "cuda12 or cuda13", "pyopencl": "opencl"}
"""The extras that bring the libraries of our own backends."""

_RETEST_SECONDS = 1, 2, 4, 8
"""The waits before a failed device is tested again. The last is repeated."""

_log = logging.getLogger(__name__)


@functools.cache
def _entry_points() -> dict[str, metadata.EntryPoint]:
    return {entry.name: entry for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)}


def _reason(error: BaseException) -> str:
    first_line = (str(error).strip().splitlines() or [""])[0]
    return f"{type(error).__name__}: {first_line[:300]}"


class Registry:
    """The devices of one server or LocalClient.

    A backend is loaded, and a device opened, when it is first needed. `warm_up` and `describe` open them all.
    """

    def __init__(
        self,
        threads: int | None = None,
        backends: Iterable[str] = (),
        extra: Iterable[Device] = (),
        is_embedded: bool = False,
    ) -> None:
        self._entry_points = _entry_points()
        if "cpu" not in self._entry_points:
            raise Unavailable("the cpu backend is not registered: install the package, rather than put it on the path")
        if unknown := set(backends) - set(self._entry_points):
            raise InvalidArgument.about("backends", min(unknown), one_of(sorted(self._entry_points)))
        self._waiting = sorted(set(backends or self._entry_points) - {"cpu"})
        self._extra = list(extra)
        self._lock = Lock(threading.RLock)
        self._found: dict[str, Device] = {}  # in the backends' order, without those that were left out
        self._devices: dict[str, Device] = {}  # those of them that have been opened
        self._problems: dict[str, str] = {}  # of devices and of backends
        self.on_change: Callable[[], object] = lambda: None
        """Called, on any thread, when a device is taken out of service or returns."""
        self._closed = threading.Event()
        self.host: Device = self._entry_points["cpu"].load()(threads, is_embedded)[0]
        """The CPU device, which the others fall back to. Only `warm_up` tests it, since a test compiles kernels."""
        self._found["cpu"] = self._devices["cpu"] = self.host

    def warm_up(self, compile_in_child: bool = False) -> None:
        """Compiles and tests the host's kernels, and loads every backend.

        Args:
            compile_in_child: Whether child processes compile, in parallel, the kernels that the cache lacks.
        """
        if compile_in_child:
            try:
                warm_up.fill_cache()
            except OSError as error:
                _log.warning("compiling in this process, since a child could not: %s", error)
        self._open_all()  # first, so that the host's kernels fit in the memory that a driver's compiler has freed
        warm_up.compile_kernels()
        try:
            self_test(self.host)
        except ValueError as error:
            raise Unavailable(f"the cpu device failed its self-test: {error}") from None
        for problem in guards.problems():
            _log.warning("%s", problem)

    def _load_all(self) -> None:
        """Loads every backend, and opens no device."""
        with self._lock.current:
            for name in list(self._waiting):
                self._load(name)
            while self._extra:
                self._add(self._extra.pop(0))

    def _open_all(self) -> None:
        self._load_all()
        for device in list(self._found.values()):
            self._open(device)

    @deferred_interrupt()  # Ctrl-C would leave the backend half imported, and it is never loaded again
    def _load(self, name: str) -> None:
        self._waiting.remove(name)
        try:
            found = list(self._entry_points[name].load()())
            if not all(isinstance(device, Device) and device.name and device.description for device in found):
                raise TypeError("its entry point must return Device objects with a name and a description")
        except (Exception, SystemExit) as error:
            extra = _EXTRAS.get(error.name or "") if isinstance(error, ModuleNotFoundError) else None
            advice = f" (install the extra {extra})" if extra else ""
            self._leave_out(name, f"did not load: {_reason(error)}{advice}", logging.INFO if extra else logging.WARNING)
            return
        if not found:
            self._leave_out(name, "found no device", logging.INFO)
        for device in found:
            self._add(device)

    def _add(self, device: Device) -> None:
        if device.name in self._found or device.name == "auto":
            self._leave_out(f"{device.name} (again)", "its name is taken")
        else:
            self._found[device.name] = device

    def _open(self, device: Device) -> bool:
        """Tests a device before its first use, which gives a GPU its context. Returns False if it is left out."""
        with self._lock.current:
            if device.name in self._found and device.name not in self._devices:
                try:
                    self_test(device)
                except Exception as error:
                    if "memory" not in _reason(error).lower():  # every driver's out-of-memory error has this word
                        del self._found[device.name]
                        self._leave_out(device.name, f"failed its self-test: {_reason(error)}")
                        return False
                    self.fail(device, error)
                self._devices[device.name] = device
            return device.name in self._devices

    def _leave_out(self, name: str, problem: str, level: int = logging.WARNING) -> None:
        self._problems[name] = problem
        _log.log(level, "left out %s: %s", name, problem)

    def find(self, name: str) -> Device:
        """Returns the device for `cuda:1`, `cuda` (its first) or `auto` (the best). It never substitutes another."""
        device = self._devices.get(name) or self._search(name)
        if problem := self._problems.get(device.name):
            raise Unavailable(f"device {device.name} {problem}", field="device")
        return device

    def _search(self, name: str) -> Device:
        for device in self.candidates(name):
            if self._open(device) and device.name not in self._problems:
                return device
        return self.candidates(name)[0]  # which is out of service

    def candidates(self, name: str) -> list[Device]:
        """Returns the devices that a name can mean, the best first, and opens none. Raises if there is none."""
        name = name.strip().lower()
        with self._lock.current:
            if (backend := name.partition(":")[0]) in self._waiting:
                self._load(backend)
            if not self._named(name):
                self._load_all()
            if name == "auto":
                return sorted(self._found.values(), key=lambda device: -device.priority)
            if matches := self._named(name):
                return matches
            choices = one_of([*(each for each in self._found if each not in self._problems), "auto"])
        problem = self._problems.get(name) or self._problems.get(backend)
        raise InvalidArgument.about("device", name, choices + (f"; {backend} {problem}" if problem else ""))

    def _named(self, name: str) -> list[Device]:
        return [device for key, device in self._found.items() if name in (key.lower(), key.partition(":")[0].lower())]

    def owner_of(self, dlpack_device: tuple[int, int]) -> Device:
        """Returns the device whose memory holds an array."""
        with self._lock.current:
            while (owner := self._holding(dlpack_device)) is None and self._waiting:
                self._load("cuda" if "cuda" in self._waiting else self._waiting[0])
            if owner is None:
                self._load_all()
                owner = self._holding(dlpack_device)
        if owner is not None:
            return self.find(owner.name)
        problems = "".join(f"; {name} {problem}" for name, problem in self._problems.copy().items())
        raise InvalidArgument.about(
            "out", f"on DLPack device {dlpack_device}", f"an array on a usable device{problems}"
        )

    def _holding(self, dlpack_device: tuple[int, int]) -> Device | None:
        return next((each for each in self._found.values() if each.dlpack_device == dlpack_device), None)

    def loaded(self) -> list[Device]:
        """Returns the devices that have been opened, in service or not."""
        return list(self._devices.values())

    def healthy(self) -> list[Device]:
        """Returns the opened devices that are in service."""
        return [device for device in self.loaded() if device.name not in self._problems]

    def failed(self) -> list[str]:
        """Returns the names of the opened devices that are out of service."""
        return [device.name for device in self.loaded() if device.name in self._problems]

    def fail(self, device: Device, error: Exception) -> Unavailable:
        """Takes a device out of service until it passes its test, and returns the error for the call that it failed."""
        problem = f"failed and is out of service: {_reason(error)}"
        _log.error("device %s failed", device.name, exc_info=error)
        if self._problems.setdefault(device.name, problem) is problem:
            self.on_change()
            threading.Thread(target=self._retest, args=(device,), name="tensorgen-retest", daemon=True).start()
        return Unavailable(f"device {device.name} {problem}", field="device")

    def _retest(self, device: Device) -> None:
        waits = itertools.chain(_RETEST_SECONDS, itertools.repeat(_RETEST_SECONDS[-1]))
        while not self._closed.wait(next(waits)):
            try:
                self_test(device)
            except WrongBytes as error:  # a later pass could be chance
                self._leave_out(device.name, f"failed and is out of service for good: {_reason(error)}")
                return
            except Exception as error:
                _log.debug("device %s still fails: %s", device.name, _reason(error))
            else:
                del self._problems[device.name]
                _log.info("device %s is in service again", device.name)
                self.on_change()
                return

    def describe(self, default: str) -> list[DeviceInfo]:
        """Opens and lists every device, followed by every backend that has none."""
        self._open_all()
        chosen = self._search(default).name
        rows = [
            DeviceInfo(name, device.description, usable_kernels(device), self._problems.get(name), name == chosen)
            for name, device in self._found.items()
        ]
        return rows + [
            DeviceInfo(name, problem=why) for name, why in self._problems.copy().items() if name not in self._devices
        ]

    def close(self) -> None:
        """Releases the devices."""
        self._closed.set()
        for device in self.healthy():
            device.close()
