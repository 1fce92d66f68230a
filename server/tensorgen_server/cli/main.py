"""Runs a command, and turns an error into one line of text and an exit status."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence

from tensorgen_server.arguments.declared import ARGUMENTS
from tensorgen_server.cli.messages import say
from tensorgen_server.cli.parser import parse
from tensorgen_server.settings import flag_of

_FAILED = 1
_BAD_INPUT = 2
_INTERRUPTED = 130
_PIPE_CLOSED = 141
_POSITIONAL = {argument.name for each in ARGUMENTS.values() for argument in each if argument.is_positional}
_SDK_REMOVED = (
    "the package `tensorgen` is missing. Uninstalling tensorgen-client removes it, since both distributions hold it. "
    "Install tensorgen again, with `pip install --force-reinstall --no-deps`, and keep just one of the two"
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the `tensorgen` command, and returns its exit status."""
    options = parse(sys.argv[1:] if arguments is None else arguments)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its lines are not structured, and repeat our errors
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # it slows every call, and no command needs it
    try:
        from tensorgen import InvalidArgument, TensorgenError
    except ImportError as error:
        if (error.name or "").partition(".")[0] != "tensorgen":
            raise
        return _complain(_SDK_REMOVED, _FAILED)
    if options.command != "serve":  # the server logs them
        for warning in options.warnings:
            say(f"warning: {warning}")
    try:
        status: int = importlib.import_module(f"tensorgen_server.cli.{options.module}").run(options)
        sys.stdout.flush()
    except TensorgenError as error:
        message = str(error)
        field = error.field or ""
        if hasattr(options, field) and field not in _POSITIONAL and message.startswith(f"{field}="):
            message = flag_of(field) + message.removeprefix(field)
        return _complain(message, _BAD_INPUT if isinstance(error, InvalidArgument) else _FAILED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail again
        return _PIPE_CLOSED
    except OSError as error:
        return _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error), _FAILED)
    except KeyboardInterrupt:
        return _complain("interrupted", _INTERRUPTED)
    return status


def _complain(message: str, status: int) -> int:
    say(message)
    return status
