"""What all recipes share."""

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
    """Returns a number with -0.0 made 0.0, so that recipes which compare equal have equal bytes."""
    if (type(value) is int or type(value) is float) and -(2**63) <= value < 2**63:
        return value + 0
    return as_number(field, value) + 0


def as_positive(field: str, value: object, most: float = math.inf) -> float:
    """Returns a number above 0, and up to `most`."""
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


class BaseRecipe:
    """What all recipes have. What depends on a profile's arithmetic is checked when the tensor is asked for.

    A recipe is a dataclass. Its request, JSON, command and URL derive from its fields, and their help from the `Args`
    of its docstring. That of a flag starts with "Whether to". A field that is added after a release needs a default in
    the class, for stored pickles.
    """

    operation: ClassVar[str]
    rpc: ClassVar[str] = "Generate"
    """The method of the service that streams it."""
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
        """The number of elements."""
        return math.prod(self.shape)

    def to_json(self) -> str:
        """The recipe as a document, which `tensorgen.from_json` of this or any later release reads."""
        return documents.dumps(document_of(self))

    def family(self) -> Hashable:
        """Equal for recipes that differ only in seed and stream."""
        return self.operation, _unseeded(type(self))(self)  # type: ignore[arg-type]

    def extremes(self) -> tuple[Number, ...]:
        """For a native recipe whose integers are the same in every dtype that holds them: the outermost."""
        return ()

    @staticmethod
    def _default_dtype(conventions: Conventions) -> DType:
        return conventions.value_dtype

    def _set_types(self, dtype: object, profile: object, gpu: object) -> None:
        try:
            types = _types(type(self), dtype, profile, gpu)  # type: ignore[arg-type]
        except TypeError:  # unhashable, and so about to be refused
            types = _types.__wrapped__(type(self), dtype, profile, gpu)
        self.__dict__.update(types)

    def _check_float_dtype(self) -> None:
        if not self.dtype.is_float:
            raise InvalidArgument.about("dtype", str(self.dtype), one_of(FLOATS))


@runs_eagerly("with_seed")
class RandomRecipe(BaseRecipe):
    """A recipe with a seed. One made without draws its own, so that every block and retry agrees."""

    seed: Seed
    stream: int

    @property
    def short_seed(self) -> int | None:
        """The seed as a header reports it: None if it is a list of words."""
        return self.seed if isinstance(self.seed, int) else None

    @property
    def seed_bits(self) -> int:
        """The seed, in a profile that takes no list of words."""
        return cast(int, self.seed)

    def with_seed(self: _R, seed: SeedLike | None, stream: StreamLike = 0) -> _R:
        """This recipe with another seed and stream."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        twin._set_seed(seed, stream)
        return twin

    def _set_seed(self, seed: object, stream: object) -> None:
        is_plain = type(seed) is int is type(stream) and 0 <= (seed | stream) < 2**64
        if is_plain and (self.profile.is_native or (not stream and seed in CONVENTIONS[self.profile].seeds)):
            own = self.__dict__  # a batch does this for every tensor, and `update` takes twice as long
            own["seed"], own["stream"] = seed, stream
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
    """A recipe whose elements are indices into `items` things."""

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
    """The object that is a recipe's JSON."""
    return {"version": documents.VERSION, "op": recipe.operation, **documents.plain(recipe)}
