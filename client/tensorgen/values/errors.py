"""The errors that tensorgen raises."""

from __future__ import annotations

import contextlib
import reprlib
from collections.abc import Iterable, Iterator
from typing import TypeVar

_E = TypeVar("_E", bound="TensorgenError")

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = _brief.maxlong = 60


class TensorgenError(Exception):
    """The base of every error of tensorgen. Errors survive pickling."""

    position: int | None = None
    """In a batch, the member that the error is about."""
    _alone: tuple[str, str | None]  # then also its message and field without the position

    def __init__(self, message: str, *, field: str | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.field = field
        """The argument, or the limit, that the error is about."""
        self.retry_after = retry_after
        """Seconds to wait before trying again, where waiting would help."""

    @classmethod
    def about(cls: type[_E], field: str, value: object, expected: str) -> _E:
        """An error that names a field, its value and what would be accepted."""
        huge = isinstance(value, int) and value.bit_length() > 1024  # repr refuses very long integers
        shown = "an integer of over 1024 bits" if huge else _brief.repr(value)
        return cls(f"{field}={shown}: expected {expected}", field=field)

    def renamed(self: _E, field: str, name: str) -> _E:
        """The same error, about a field that the caller knows by another name."""
        return type(self)(str(self).replace(field, name, 1), field=self.field and self.field.replace(field, name, 1))

    def in_batch(self: _E, position: int) -> _E:
        """The same error, said of one member of a batch."""
        message, field = (str(self), self.field) if self.position is None else self._alone
        member = f"batch[{position}]"
        error = type(self)(
            f"{member}: {message}", field=f"{member}.{field}" if field else member, retry_after=self.retry_after
        )
        error.position, error._alone = position, (message, field)
        return error


class InvalidArgument(TensorgenError, ValueError):
    """An argument is malformed or out of range."""


class InvalidIndex(InvalidArgument, IndexError):
    """A selection names a position outside the tensor."""


class Unsupported(TensorgenError):
    """The request makes sense, but the profile or device lacks what it asks for."""


class ResourceExhausted(TensorgenError):
    """A limit of the server, or the caller's memory, is too small for the request."""


class Unavailable(TensorgenError):
    """No server could be reached, or the device failed."""


class DeadlineExceeded(TensorgenError):
    """The call outlasted the client's timeout."""


class Unauthenticated(TensorgenError):
    """The server wants a token that the call did not bring."""


class ProtocolError(TensorgenError):
    """The server's answer was short, overlong, out of order or not the one asked for."""


def one_of(choices: Iterable[object]) -> str:
    """The words for a list of accepted values."""
    return "one of " + ", ".join(map(str, choices))


@contextlib.contextmanager
def about(subject: str | None, field: str | None = None) -> Iterator[None]:
    """Says in any error which file, tensor or module it is about, and gives the error this field."""
    try:
        yield
    except TensorgenError as error:
        if subject is None:
            raise
        raise type(error)(f"{subject}: {error}", field=field) from None
