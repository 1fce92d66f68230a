"""A value that is loaded from files, and reloaded when they change."""

from __future__ import annotations

import abc
import contextlib
import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from tensorgen.values.errors import InvalidArgument

_T = TypeVar("_T")

_log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0


class _Unreadable(NamedTuple):
    setting: str
    path: str
    cause: str


class Reloading(abc.ABC, Generic[_T]):
    """A value from files. Changes are found by content, so symlinks that Kubernetes swaps are noticed too."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        self.paths = paths
        """The files, by the name of their setting."""
        self._seen = self._parsed = self._read()
        self.value = self._value_of(self._seen)

    @abc.abstractmethod
    def parse(self, contents: Mapping[str, bytes]) -> _T:
        """Returns the value for the files' contents, which are given by path, or raises InvalidArgument."""

    def files(self, path: str) -> Iterator[str]:
        """Yields the files that a setting's path stands for."""
        yield path

    def check(self) -> None:
        """Reloads the value once two checks in a row see the same new contents, to skip half-written files."""
        before, self._seen = self._seen, self._read()
        if self._seen == before != self._parsed:
            self._parsed = before
            names = ", ".join(self.paths.values())
            try:
                self.value = self._value_of(before)
            except (InvalidArgument, OSError) as error:
                _log.error("kept what was read before from %s: %s", names, error)
            else:
                _log.info("reloaded: %s", names)

    def _read(self) -> dict[str, bytes] | _Unreadable:
        contents: dict[str, bytes] = {}
        for name, path in self.paths.items():
            try:
                contents |= {file: Path(file).read_bytes() for file in self.files(path)}
            except OSError as error:
                return _Unreadable(name, error.filename or path, str(error.strerror))
        return contents

    def _value_of(self, contents: dict[str, bytes] | _Unreadable) -> _T:
        if isinstance(contents, _Unreadable):
            raise InvalidArgument.about(contents.setting, contents.path, f"a readable file ({contents.cause})")
        return self.parse(contents)


@contextlib.contextmanager
def following(values: Sequence[Reloading[Any]]) -> Iterator[None]:
    """Checks the values' files inside the block. It uses a thread, since reading a file can block."""
    stopped = threading.Event()

    def follow() -> None:
        while not stopped.wait(_CHECK_SECONDS):
            for value in values:
                value.check()

    if values:
        threading.Thread(target=follow, name="tensorgen-secrets", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
