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
    """The base class of every error that tensorgen raises. Errors can be pickled.

    An error of exactly this class reports a closed client or stream, or a bug in the server.

    Args:
        message: The text of the error.
        field: The name of the argument or the limit that the error is about.
        retry_after: Seconds to wait before trying again. It is None if waiting would not help.

    Attributes:
        position: In a batch, the index of the member that the error is about. Otherwise None.

    Example:
        >>> try:
        ...     client.batch([tensorgen.Uniform(2), tensorgen.Uniform(2, low=5, high=1)])
        ... except tensorgen.TensorgenError as error:
        ...     print(error.position, error.field)
        1 batch[1].high
    """

    position: int | None = None
    _alone: tuple[str, str | None]  # in a batch, the message and the field without the position

    def __init__(self, message: str, *, field: str | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.field = field
        self.retry_after = retry_after

    @classmethod
    def about(cls: type[_E], field: str, value: object, expected: str) -> _E:
        """Returns an error that names a field, its value and what would be accepted."""
        huge = isinstance(value, int) and value.bit_length() > 1024  # repr refuses very long integers
        shown = "an integer of over 1024 bits" if huge else _brief.repr(value)
        return cls(f"{field}={shown}: expected {expected}", field=field)

    def renamed(self: _E, field: str, name: str) -> _E:
        """Returns this error for a field that the caller knows by another name."""
        return type(self)(str(self).replace(field, name, 1), field=self.field and self.field.replace(field, name, 1))

    def in_batch(self: _E, position: int) -> _E:
        """Returns this error for one member of a batch."""
        message, field = (str(self), self.field) if self.position is None else self._alone
        member = f"batch[{position}]"
        error = type(self)(
            f"{member}: {message}", field=f"{member}.{field}" if field else member, retry_after=self.retry_after
        )
        error.position, error._alone = position, (message, field)
        return error


class InvalidArgument(TensorgenError, ValueError):
    """Reports an argument that is malformed or out of range. It is also a `ValueError`.

    For a `select` that lies outside the tensor, it is also an `IndexError`.

    Example:
        >>> try:
        ...     client.bernoulli(4, p=2)
        ... except tensorgen.InvalidArgument as error:
        ...     print(error)
        p=2: expected a probability from 0 to 1
    """


class InvalidIndex(InvalidArgument, IndexError):
    """Reports a selection that names a position outside the tensor."""


class Unsupported(TensorgenError):
    """Reports a valid request that the profile, the device or the server's version cannot serve.

    Example:
        >>> try:
        ...     client.uniform(4, seed=7, stream=1, profile="numpy")
        ... except tensorgen.Unsupported as error:
        ...     print(error)
        stream=1: expected 0 in profile numpy: only native has streams
    """


class ResourceExhausted(TensorgenError):
    """Reports a request that exceeds a limit of the server, or the caller's free memory.

    If the server was only busy, `retry_after` says when to try again.

    Example:
        >>> try:
        ...     client.uniform(10**18)
        ... except tensorgen.ResourceExhausted as error:
        ...     print(error.field, error.retry_after)
        shape None
    """


class Unavailable(TensorgenError):
    """Reports that no server could be reached, or that the device failed. The client has already retried.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as empty:
        ...     try:
        ...         tensorgen.Client(f"unix:{empty}/socket", retry=tensorgen.Retry(rounds=1)).uniform(4)
        ...     except tensorgen.Unavailable:
        ...         print("no server is listening")
        no server is listening
    """


class DeadlineExceeded(TensorgenError):
    """Reports a call that took longer than the client's `timeout`.

    Example:
        >>> with tensorgen.Client("localhost:50051", timeout=0.01) as hasty:
        ...     try:
        ...         sum(chunk.size for chunk in hasty.stream(tensorgen.Uniform(10**11)))
        ...     except tensorgen.DeadlineExceeded as error:
        ...         print(error.field)
        timeout
    """


class Unauthenticated(TensorgenError):
    """Reports that the server requires a token, and that the call had none or an unknown one.

    Example:
        >>> import tempfile
        >>> from tensorgen_server import Server
        >>> with tempfile.NamedTemporaryFile("w") as tokens:
        ...     print("the-token-of-this-example", file=tokens, flush=True)
        ...     with Server(backends="cpu", token_file=tokens.name) as server:
        ...         try:
        ...             server.client(token="another-token").uniform(4)
        ...         except tensorgen.Unauthenticated:
        ...             print("refused")
        refused
    """


class ProtocolError(TensorgenError):
    """Reports a response that was too short, too long, out of order, or for another tensor.

    The SDK checks every message, so that a faulty server or proxy causes this error and not an incomplete tensor.

    Example:
        >>> try:
        ...     noise = client.normal(4)
        ... except tensorgen.ProtocolError as error:
        ...     print(f"check the proxy: {error}")
    """


def one_of(choices: Iterable[object]) -> str:
    """Formats a list of accepted values for an error message."""
    return "one of " + ", ".join(map(str, choices))


@contextlib.contextmanager
def about(subject: str | None, field: str | None = None) -> Iterator[None]:
    """Prefixes any TensorgenError with the file, tensor or module that it is about, and sets its `field`."""
    try:
        yield
    except TensorgenError as error:
        if subject is None:
            raise
        raise type(error)(f"{subject}: {error}", field=field, retry_after=error.retry_after) from None
