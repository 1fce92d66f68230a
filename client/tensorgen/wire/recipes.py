"""Each recipe's own fields, to and from its request message."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.arguments import MAX_RANK, Array, Number
from tensorgen.values.errors import InvalidArgument, ResourceExhausted
from tensorgen.values.recipes import Bernoulli, Choice, Diagonal, Linspace, Mixture, Normal, Randperm, Recipe, Uniform
from tensorgen.wire.frames import field_start

_DECIMAL = re.compile(r"[-+]?[0-9]{1,309}")
_MAX_LIST_BYTES = 2**31 - 2**21  # protobuf takes no message of 2 GiB


def optional(message: Any, field: str, default: Any = None) -> Any:
    """A field that may be absent."""
    return getattr(message, field) if message.HasField(field) else default


def write_list(message: Any, field: str, values: Array) -> None:
    """Sets a repeated field of 8-byte numbers. Parsing their bytes is a hundred times quicker than `extend`."""
    if values.nbytes > _MAX_LIST_BYTES:
        problem = f"a request cannot hold {values.size:,} numbers, whatever --max-request-bytes is: use a LocalClient"
        raise ResourceExhausted(problem, field="max_request_bytes")
    number = message.DESCRIPTOR.fields_by_name[field].number
    message.MergeFromString(field_start(number, values.nbytes) + values.tobytes())


def _write_number(message: Any, field: str, value: Number) -> None:
    if isinstance(value, int) and abs(value) > 2**53:
        setattr(message, f"{field}_integer", str(value))
    else:
        setattr(message, field, value)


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


def _write_linspace(recipe: Linspace, message: pb.LinspaceRequest) -> None:
    _write_number(message, "start", recipe.start)
    _write_number(message, "stop", recipe.stop)
    message.num = recipe.num
    message.endpoint = recipe.endpoint


def _read_linspace(message: pb.LinspaceRequest, **common: Any) -> Linspace:
    start, stop = _number(message, "start", 0), _number(message, "stop", 0)
    return Linspace(start, stop, message.num, endpoint=optional(message, "endpoint", True), **common)


def _write_uniform(recipe: Uniform, message: pb.UniformRequest) -> None:
    message.shape.extend(recipe.shape)
    _write_number(message, "low", recipe.low)
    _write_number(message, "high", recipe.high)
    if recipe.diag is not None:
        message.diag.num = recipe.diag.num
        message.diag.step = recipe.diag.step
        _write_number(message.diag, "value", recipe.diag.value)


def _read_uniform(message: pb.UniformRequest, **common: Any) -> Uniform:
    diag = None
    if message.HasField("diag"):
        diag = Diagonal(message.diag.num, message.diag.step, _number(message.diag, "value", 1))
    return Uniform(_shape(message), _number(message, "low", 0), _number(message, "high", 1), diag=diag, **common)


def _write_randperm(recipe: Randperm, message: pb.RandpermRequest) -> None:
    message.n = recipe.n
    message.inverse = recipe.inverse


def _read_randperm(message: pb.RandpermRequest, **common: Any) -> Randperm:
    return Randperm(message.n, inverse=message.inverse, **common)


def _write_normal(recipe: Normal, message: pb.NormalRequest) -> None:
    message.shape.extend(recipe.shape)
    message.mean = recipe.mean
    message.std = recipe.std
    if recipe.low is not None:
        message.low = recipe.low
    if recipe.high is not None:
        message.high = recipe.high


def _read_normal(message: pb.NormalRequest, **common: Any) -> Normal:
    std, low, high = optional(message, "std", 1), optional(message, "low"), optional(message, "high")
    return Normal(_shape(message), message.mean, std, low=low, high=high, **common)


def _write_bernoulli(recipe: Bernoulli, message: pb.BernoulliRequest) -> None:
    message.shape.extend(recipe.shape)
    message.p = recipe.p


def _read_bernoulli(message: pb.BernoulliRequest, **common: Any) -> Bernoulli:
    return Bernoulli(_shape(message), optional(message, "p", 0.5), **common)


def _write_choice(recipe: Choice, message: pb.ChoiceRequest) -> None:
    message.shape.extend(recipe.shape)
    write_list(message, "weights", recipe.weights.array)


def _read_choice(message: pb.ChoiceRequest, **common: Any) -> Choice:
    common.setdefault("weights", message.weights[:])
    return Choice(_shape(message), **common)


def _write_mixture(recipe: Mixture, message: pb.MixtureRequest) -> None:
    message.num = recipe.num
    write_list(message, "weights", recipe.weights.array)
    write_list(message, "sizes", recipe.sizes.array)


def _read_mixture(message: pb.MixtureRequest, **common: Any) -> Mixture:
    common.setdefault("weights", message.weights[:])
    common.setdefault("sizes", message.sizes[:])
    return Mixture(message.num, **common)


class Codec(NamedTuple):
    """Both directions for one recipe."""

    write: Callable[[Any, Any], None]
    """Takes the recipe, and the message to set its fields in."""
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
