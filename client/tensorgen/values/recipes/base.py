"""The base classes of recipes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Hashable
from dataclasses import fields
from typing import Any, ClassVar, TypeVar, cast

from tensorgen.values import documents
from tensorgen.values.arguments import (
    Number,
    StreamLike,
    as_number,
    as_stream,
)
from tensorgen.values.dtypes import FLOATS, DType, as_dtype
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import InvalidArgument, Unsupported, one_of
from tensorgen.values.jax_keys import is_jax_array, key_of
from tensorgen.values.live_frameworks import check_jax
from tensorgen.values.profiles import CONVENTIONS, Conventions, Gpu, Profile, as_gpu, as_profile
from tensorgen.values.seeds import Seed, SeedLike, as_seed
from tensorgen.values.versions import version_of

_R = TypeVar("_R", bound="RandomRecipe")


def as_level(field: str, value: object) -> Number:
    """Returns a finite number, with -0.0 changed to 0.0 so that equal recipes have equal bytes."""
    if (type(value) is int or type(value) is float) and -(2**63) <= value < 2**63:
        return value + 0
    return as_number(field, value) + 0


def as_positive(field: str, value: object, most: float = math.inf) -> float:
    """Returns the value as a float, after checking that it is above 0 and at most `most`."""
    number = float(as_number(field, value))
    if not 0 < number <= most:
        limit = f", and at most {most:g}" if most < math.inf else ""
        raise InvalidArgument.about(field, value, f"more than 0{limit}")
    return number


@functools.lru_cache(maxsize=256, typed=True)
def _types(kind: Any, dtype: object, profile: object, gpu: object) -> dict[str, object]:
    profile = as_profile(profile)
    if dtype is None:
        dtype = kind._default_dtype(CONVENTIONS[profile])
    if gpu is not None or kind._depends_on_card:
        gpu = as_gpu(gpu, profile)
    return {"dtype": as_dtype(dtype), "profile": profile, "gpu": gpu}


@functools.cache
def _unseeded(kind: Any) -> Callable[[Any], Hashable]:
    return operator.attrgetter(*(field.name for field in fields(kind) if field.name not in ("seed", "stream")))


# A recipe is a dataclass. Its request, JSON, command and URL are derived from its fields. Their help text comes from
# the first line and the `Args` of its docstring, where the entry of a boolean must start with "Whether to".
# A field that is added after a release needs a default in the class, so that stored pickles still open.
class BaseRecipe:
    """Defines what every recipe has. A recipe is frozen, hashable and picklable.

    A recipe checks its arguments when it is created. Checks that depend on a profile's arithmetic, such as whether a
    value can overflow, run when the tensor is fetched.

    Attributes:
        operation: The name of the operation, such as `"uniform"`.
        shape: The shape of the tensor.
        dtype: The element type.
        profile: The profile whose numbers the recipe gives.
        gpu: The card that the torch-cuda profile imitates, or None.

    Example:
        >>> recipe = tensorgen.Linspace(0, 1, 5)
        >>> recipe.operation, recipe.shape, str(recipe.dtype)
        ('linspace', (5,), 'float32')
    """

    operation: ClassVar[str]
    rpc: ClassVar[str] = "Generate"
    """The gRPC method that streams this kind of recipe."""
    _depends_on_card: ClassVar[bool] = True
    shape: tuple[int, ...]
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __repr__(self) -> str:
        values = ((field, getattr(self, field.name)) for field in fields(self))  # type: ignore[arg-type]
        shown = (f"{field.name}={value!r}" for field, value in values if value != field.default)
        return f"{type(self).__name__}({', '.join(shown)})"

    @property
    def size(self) -> int:
        """The number of elements in the tensor."""
        return math.prod(self.shape)

    def to_json(self) -> str:
        """Writes the recipe as JSON.

        Returns:
            A JSON object that `tensorgen.from_json` reads, in this release and every later one.

        Raises:
            InvalidArgument: The JSON would be longer than 64 MiB.

        Example:
            >>> print(tensorgen.Full(3, 1.5).to_json())
            {"version": 1, "op": "full", "shape": [3], "value": 1.5, "dtype": "float32", "profile": "native"}
        """
        return documents.dumps(document_of(self))

    def family(self) -> Hashable:
        """Returns a key that is equal for recipes that differ only in seed and stream."""
        return self.operation, _unseeded(type(self))(self)  # type: ignore[arg-type]

    def extremes(self) -> tuple[Number, ...]:
        """Returns the values that an integer dtype must hold for this native recipe.

        It returns nothing unless the recipe gives the same integers in every dtype that holds them.
        """
        return ()

    @staticmethod
    def _default_dtype(conventions: Conventions) -> DType:
        return conventions.value_dtype

    def _set_types(self, dtype: object, profile: object, gpu: object) -> None:
        try:
            types = _types(type(self), dtype, profile, gpu)  # type: ignore[arg-type]
        except TypeError:  # an unhashable argument, which the uncached function refuses with a clear error
            types = _types.__wrapped__(type(self), dtype, profile, gpu)
        self.__dict__.update(types)

    def _check_float_dtype(self) -> None:
        if not self.dtype.is_float:
            raise InvalidArgument.about("dtype", str(self.dtype), one_of(FLOATS))


@runs_eagerly("with_seed")
class RandomRecipe(BaseRecipe):
    """Defines what every random recipe has, in addition to `BaseRecipe`.

    A recipe that is created without a seed draws one at once. Every slice and every retry thus uses the same seed.

    Attributes:
        seed: The seed: an unsigned 64-bit integer, or a tuple of 32-bit words for a list or a longer integer.
        stream: The number of the stream. A name has been converted to its number.

    Example:
        >>> recipe = tensorgen.Uniform(3)
        >>> recipe == tensorgen.Uniform(3, seed=recipe.seed)
        True
    """

    seed: Seed
    stream: int

    @property
    def short_seed(self) -> int | None:
        """The seed as a header reports it. It is None if the seed is a tuple of words."""
        return self.seed if isinstance(self.seed, int) else None

    @property
    def seed_bits(self) -> int:
        """The seed, typed as an integer. Use it only in a profile whose seeds are never tuples of words."""
        return cast(int, self.seed)

    def with_seed(self: _R, seed: SeedLike | None, stream: StreamLike = 0) -> _R:
        """Copies the recipe with another seed and stream.

        Args:
            seed: The new seed, or None for a random one.
            stream: The new stream.

        Returns:
            The new recipe. It shares the original's weights and sizes, which are not checked or copied again.

        Raises:
            InvalidArgument: The profile does not take this seed.
            Unsupported: The stream is not 0, and the profile is not the native one.

        Example:
            >>> tensorgen.Randperm(8, seed=1).with_seed(7, stream=2) == tensorgen.Randperm(8, seed=7, stream=2)
            True
        """
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        twin._set_seed(seed, stream)
        return twin

    def _set_seed(self, seed: object, stream: object) -> None:
        is_plain = type(seed) is int is type(stream) and 0 <= (seed | stream) < 2**64
        if is_plain and (self.profile.is_native or (not stream and seed in CONVENTIONS[self.profile].seeds)):
            own = self.__dict__  # this runs for every tensor of a batch, and `update` takes twice as long
            own["seed"] = seed
            own["stream"] = stream
            return
        keyed = CONVENTIONS[self.profile].keyed
        if keyed and (key := key_of(seed)) is not None:
            self.__dict__.update(profile=keyed)
            if is_jax_array(seed):
                check_jax(self, version_of("jax"))
            seed = key.seed
        self.__dict__.update(seed=as_seed(seed, self.profile), stream=as_stream(stream))
        if self.stream and not self.profile.is_native:
            raise Unsupported.about("stream", stream, f"0 in profile {self.profile}: only native has streams")


class IndexRecipe(RandomRecipe):
    """The base of recipes whose elements are indices from 0 to `items - 1`."""

    items: int

    def _set_items(self, items: int) -> None:
        self.__dict__.update(items=items)
        if items > self.dtype.largest_shuffle:
            raise InvalidArgument.about("dtype", str(self.dtype), f"one that holds the last index, {items - 1}")

    def extremes(self) -> tuple[Number, ...]:
        return 0, self.items - 1

    @staticmethod
    def _default_dtype(conventions: Conventions) -> DType:
        return DType.INT64


def document_of(recipe: BaseRecipe) -> dict[str, Any]:
    """Returns a recipe's JSON as a dictionary."""
    return {"version": documents.VERSION, "op": recipe.operation, **documents.plain(recipe)}
