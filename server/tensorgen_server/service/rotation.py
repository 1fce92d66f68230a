"""A value that is read from files, and read again when they change."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Generic, TypeVar

from tensorgen.values.errors import InvalidArgument

_T = TypeVar("_T")

_log = logging.getLogger(__name__)


class Rotating(Generic[_T]):
    """Goes by contents, which covers links that are swapped, as Kubernetes does, and files that are rewritten."""

    def __init__(self, paths: Mapping[str, str], parse: Callable[..., _T]) -> None:
        """`paths` are by the name of their setting. `parse` takes their contents, and raises InvalidArgument."""
        self._paths, self._parse = paths, parse
        self._seen = self._judged = self._read()
        self.value = self._value_of(self._seen)

    def check(self) -> None:
        """Takes new contents once two checks in a row have seen them, and so no file that is half written."""
        before, self._seen = self._seen, self._read()
        if self._seen == before != self._judged:
            self._judged, names = before, ", ".join(self._paths.values())
            try:
                self.value = self._value_of(before)
            except (InvalidArgument, OSError) as error:
                _log.error("kept what was read before from %s: %s", names, error)
            else:
                _log.info("read anew: %s", names)

    def _read(self) -> list[bytes | str]:
        """Each file's contents, or why it has none."""
        contents: list[bytes | str] = []
        for path in self._paths.values():
            try:
                contents.append(Path(path).read_bytes())
            except OSError as error:
                contents.append(str(error.strerror))
        return contents

    def _value_of(self, contents: list[bytes | str]) -> _T:
        for (name, path), content in zip(self._paths.items(), contents, strict=True):
            if isinstance(content, str):
                raise InvalidArgument.about(name, path, f"a readable file ({content})")
        return self._parse(*contents)
