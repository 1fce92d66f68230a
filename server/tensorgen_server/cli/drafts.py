"""Writes a file or folder under a temporary name, the draft, and renames it once it is complete."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from tensorgen import InvalidArgument, ResourceExhausted

_STDOUT = "-"
_STDOUT_DESCRIPTOR = 1

_TERMINATING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT")]


def unwind_on_signals() -> None:
    """Makes SIGTERM, SIGHUP and SIGQUIT raise KeyboardInterrupt, so that a draft is removed.

    A signal that is ignored, as under nohup, stays ignored.
    """
    for number in _TERMINATING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def _is_same(name: str, other: str | int) -> bool:
    """Returns whether a path is the same file or pipe as another path or a descriptor. Terminals never match."""
    try:
        status = os.stat(name)
        return os.path.samestat(status, os.stat(other)) and not stat.S_ISCHR(status.st_mode)
    except OSError:
        return False


def is_stdout(name: str) -> bool:
    """Returns whether an output is `-` or another name for standard output, such as /dev/stdout."""
    return name == _STDOUT or _is_same(name, _STDOUT_DESCRIPTOR)


def is_stream(name: str) -> bool:
    """Returns whether an output is standard output, a pipe or a device, which must not be replaced."""
    return is_stdout(name) or (Path(name).exists() and not Path(name).is_file())


def check_is_no_input(name: str | None, inputs: Iterable[str | int]) -> None:
    """Refuses an output that would overwrite one of the command's inputs, given as paths or descriptors."""
    if name and name != _STDOUT and os.path.isfile(name) and any(_is_same(name, each) for each in inputs):
        raise InvalidArgument.about("output", name, "another file: this one is an input, and would be overwritten")


@contextlib.contextmanager
def opened(name: str, size: int) -> Iterator[BinaryIO]:
    """Opens an output for `size` bytes.

    If it replaces a file, it keeps that file's permissions and, if allowed, its owner and group.
    """
    if is_stdout(name):
        yield sys.stdout.buffer
        return
    if is_stream(name):
        with open(name, "wb") as stream:
            yield stream
        return
    path = Path(name).resolve()
    check_room(name, path.parent, size)
    draft = path.with_name(_draft_name())
    old = path.stat() if path.exists() else None
    try:
        with open(draft, "xb", opener=lambda at, flags: os.open(at, flags, 0o600 if old else 0o666)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            _inherit(draft, old)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def new_folder(name: str) -> Iterator[Path]:
    """Yields a draft folder, and moves its files to `name` afterwards. `name` must be new or an empty folder."""
    path = Path(name).resolve()
    exists = path.exists()
    if name == _STDOUT or (exists and not path.is_dir()):
        raise InvalidArgument.about("output", name, "a folder")
    if exists and (held := next(path.iterdir(), None)):
        raise InvalidArgument.about("output", name, f"a new or empty folder: this one holds {held.name!r}")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = (path if exists else path.parent) / _draft_name()  # an existing folder may be a mount point
    try:
        draft.mkdir()
        yield draft
        if exists:
            # The JSON files are moved last, since a loader starts from them.
            for file in sorted(draft.iterdir(), key=lambda file: file.suffix == ".json"):
                file.rename(path / file.name)
        else:
            draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def check_room(name: str, folder: Path, size: int) -> None:
    """Refuses an output that the folder's disk has no room for."""
    if size > (free := shutil.disk_usage(folder).free):
        raise ResourceExhausted(f"{name} needs {size:,} bytes and its disk has {free:,} free", field="output")


def _draft_name() -> str:
    return f".tensorgen-{uuid.uuid4().hex}.part"


def _inherit(draft: Path, old: os.stat_result) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    draft.chmod(stat.S_IMODE(old.st_mode))
