"""Keeps `torch.compile` from tracing into the SDK, without importing torch.

Dynamo would trace our threads, locks and kernels, and fail. `torch.compiler.disable` makes a call one graph break
instead, but it needs torch, which a program may import after tensorgen or never. So each entry point starts as a thin
wrapper, and all are replaced by their disabled forms at the first call that finds Dynamo loaded.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_C = TypeVar("_C", bound=type)


class _EntryPoint:
    """Holds one method. It installs a wrapper, and later replaces that with the method's `disable`d form."""

    def __init__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name
        self._function = function = vars(owner)[name]

        @functools.wraps(function)
        def wrapper(*arguments: Any, **options: Any) -> Any:
            if "torch._dynamo" not in sys.modules:
                return function(*arguments, **options)
            import tensorgen.values.eager_hook  # noqa: F401

            return self._function(*arguments, **options)

        self._wrapper = wrapper
        setattr(owner, name, wrapper)

    def disable(self) -> None:
        self._function = sys.modules["torch"].compiler.disable(self._function)
        if vars(self._owner)[self._name] is self._wrapper:  # leave a user's own patch in place
            setattr(self._owner, self._name, self._function)


_traceable: list[_EntryPoint] = []


def runs_eagerly(*names: str) -> Callable[[_C], _C]:
    """Marks the named methods of a class as entry points; by default, all the public ones that it defines."""

    def decorate(owner: _C) -> _C:
        public = [name for name, each in vars(owner).items() if inspect.isfunction(each) and not name.startswith("_")]
        _traceable.extend(_EntryPoint(owner, name) for name in names or public)
        if "torch._dynamo" in sys.modules:
            disable_tracing()
        return owner

    return decorate


def disable_tracing() -> None:
    """Replaces each wrapper with a method that `torch.compile` does not trace."""
    while _traceable:
        _traceable.pop().disable()
