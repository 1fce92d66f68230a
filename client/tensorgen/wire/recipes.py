"""Each recipe's own fields, to and from its request message."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.arguments import MAX_RANK, Array, Number
from tensorgen.values.errors import InvalidArgument, ResourceExhausted
from tensorgen.values.recipes import Bernoulli, Choice, Diagonal, Linspace, Mixture, Normal, Randperm, Recipe, Uniform
from tensorgen.wire.writers import Writers

_DECIMAL = re.compile(r"[-+]?[0-9]{1,309}")
_LONGEST_LIST = 2**31 - 2**21  # bytes: protobuf takes no message of 2 GiB
_DIAGONAL = Writers(pb.Diagonal)


def optional(message: Any, field: str, default: Any = None) -> Any:
    """A field that may be absent."""
    return getattr(message, field) if message.HasField(field) else default


def packed(values: Array) -> bytes:
    """A list of 8-byte numbers as a request holds it."""
    if values.nbytes > _LONGEST_LIST:
        problem = f"a request cannot hold {values.size:,} numbers, whatever --max-request-bytes is: use a LocalClient"
        raise ResourceExhausted(problem, field="max_request_bytes")
    return values.tobytes()


def _write_number(fields: Writers, name: str, value: Number) -> bytes:
    is_long = isinstance(value, int) and abs(value) > 2**53
    return fields.named[f"{name}_integer"](str(value)) if is_long else fields.named[name](value)


def _number(message: Any, field: str, default: Number) -> Number:
    which = message.WhichOneof(f"{field}_kind")
    if which is None:
        return default
    value: float | str = getattr(message, which)
    if isinstance(value, float):
        return value
    if not _DECIMAL.fullmatch(value):
        raise InvalidArgument.about(which, value, "a decimal integer")
    return int(value)


def _shape(message: Any) -> list[int]:
    lengths: list[int] = message.shape[: MAX_RANK + 1]
    return lengths


def _write_linspace(fields: Writers, recipe: Linspace) -> tuple[bytes, ...]:
    start, stop = _write_number(fields, "start", recipe.start), _write_number(fields, "stop", recipe.stop)
    return start, stop, fields.num(recipe.num), fields.endpoint(recipe.endpoint)


def _read_linspace(message: pb.LinspaceRequest, **common: Any) -> Linspace:
    start, stop = _number(message, "start", 0), _number(message, "stop", 0)
    return Linspace(start, stop, message.num, endpoint=optional(message, "endpoint", True), **common)


def _write_uniform(fields: Writers, recipe: Uniform) -> tuple[bytes, ...]:
    low, high = _write_number(fields, "low", recipe.low), _write_number(fields, "high", recipe.high)
    diag = b"" if recipe.diag is None else fields.diag(_write_diagonal(recipe.diag))
    return fields.shape(recipe.shape), low, high, diag


def _write_diagonal(diag: Diagonal) -> bytes:
    return b"".join((_DIAGONAL.num(diag.num), _DIAGONAL.step(diag.step), _write_number(_DIAGONAL, "value", diag.value)))


def _read_uniform(message: pb.UniformRequest, **common: Any) -> Uniform:
    diag = None
    if message.HasField("diag"):
        diag = Diagonal(message.diag.num, message.diag.step, _number(message.diag, "value", 1))
    return Uniform(_shape(message), _number(message, "low", 0), _number(message, "high", 1), diag=diag, **common)


def _write_randperm(fields: Writers, recipe: Randperm) -> tuple[bytes, ...]:
    return fields.n(recipe.n), fields.inverse(recipe.inverse)


def _read_randperm(message: pb.RandpermRequest, **common: Any) -> Randperm:
    return Randperm(message.n, inverse=message.inverse, **common)


def _write_normal(fields: Writers, recipe: Normal) -> tuple[bytes, ...]:
    low = b"" if recipe.low is None else fields.low(recipe.low)
    high = b"" if recipe.high is None else fields.high(recipe.high)
    return fields.shape(recipe.shape), fields.mean(recipe.mean), fields.std(recipe.std), low, high


def _read_normal(message: pb.NormalRequest, **common: Any) -> Normal:
    std, low, high = optional(message, "std", 1), optional(message, "low"), optional(message, "high")
    return Normal(_shape(message), message.mean, std, low=low, high=high, **common)


def _write_bernoulli(fields: Writers, recipe: Bernoulli) -> tuple[bytes, ...]:
    return fields.shape(recipe.shape), fields.p(recipe.p)


def _read_bernoulli(message: pb.BernoulliRequest, **common: Any) -> Bernoulli:
    return Bernoulli(_shape(message), optional(message, "p", 0.5), **common)


def _write_choice(fields: Writers, recipe: Choice) -> tuple[bytes, ...]:
    return fields.shape(recipe.shape), fields.weights(packed(recipe.weights.array))


def _read_choice(message: pb.ChoiceRequest, **common: Any) -> Choice:
    common.setdefault("weights", message.weights[:])
    return Choice(_shape(message), **common)


def _write_mixture(fields: Writers, recipe: Mixture) -> tuple[bytes, ...]:
    weights, sizes = packed(recipe.weights.array), packed(recipe.sizes.array)
    return fields.num(recipe.num), fields.weights(weights), fields.sizes(sizes)


def _read_mixture(message: pb.MixtureRequest, **common: Any) -> Mixture:
    common.setdefault("weights", message.weights[:])
    common.setdefault("sizes", message.sizes[:])
    return Mixture(message.num, **common)


class Codec(NamedTuple):
    """Both directions for one recipe."""

    write: Callable[[Writers, Any], tuple[bytes, ...]]
    """Takes the writers of the message's fields."""
    read: Callable[..., Recipe]
    """Takes the message, and as keywords the arguments that other recipes have too, and lists that were cut out."""


CODECS = {
    Linspace.operation: Codec(_write_linspace, _read_linspace),
    Uniform.operation: Codec(_write_uniform, _read_uniform),
    Randperm.operation: Codec(_write_randperm, _read_randperm),
    Normal.operation: Codec(_write_normal, _read_normal),
    Bernoulli.operation: Codec(_write_bernoulli, _read_bernoulli),
    Choice.operation: Codec(_write_choice, _read_choice),
    Mixture.operation: Codec(_write_mixture, _read_mixture),
}
