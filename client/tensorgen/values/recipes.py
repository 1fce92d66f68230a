"""Recipes: frozen, picklable descriptions of tensors. A recipe's bytes never change."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeAlias, TypeVar, get_args

from numpy.typing import ArrayLike

from tensorgen.values import documents
from tensorgen.values.arguments import (
    MAX_ELEMENTS,
    Number,
    ScalarLike,
    ShapeLike,
    StreamLike,
    as_flag,
    as_number,
    as_shape,
    as_stream,
    as_whole,
    is_infinity,
)
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.dtypes import FLOATS, DType, as_dtype
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import InvalidArgument, Unsupported, one_of
from tensorgen.values.jax_keys import SeedLike, is_jax_array, key_of
from tensorgen.values.live_frameworks import check_jax
from tensorgen.values.numbers import Numbers, as_numbers, as_weights
from tensorgen.values.profiles import CONVENTIONS, Conventions, Gpu, Profile, as_gpu, as_profile, as_seed
from tensorgen.values.versions import version_of

_R = TypeVar("_R", bound="RandomRecipe")


def _as_level(field: str, value: object) -> Number:
    """A number with -0.0 made 0.0, so that recipes which compare equal have equal bytes."""
    if (type(value) is int or type(value) is float) and -(2**63) <= value < 2**63:
        return value + 0
    return as_number(field, value) + 0


@dataclass(frozen=True, init=False)
class Diagonal:
    """Sets the flat positions `k*(step+1)`, for `k < num`, to `value`. For a matrix, `step` is the row length."""

    num: int
    step: int
    value: Number

    def __init__(self, num: ScalarLike, step: ScalarLike, value: ScalarLike = 1.0) -> None:
        self.__dict__.update(
            num=as_whole("diag.num", num), step=as_whole("diag.step", step), value=_as_level("diag.value", value)
        )


@functools.lru_cache(maxsize=256, typed=True)
def _types(operation: str, dtype: object, profile: object, gpu: object) -> dict[str, object]:
    kind, profile = RECIPES[operation], as_profile(profile)
    if dtype is None:
        dtype = kind._default_dtype(CONVENTIONS[profile])
    if gpu is not None or kind._depends_on_card:
        gpu = as_gpu(gpu, profile)
    return {"dtype": as_dtype(dtype), "profile": profile, "gpu": gpu}


class BaseRecipe:
    """What all recipes have. What depends on a profile's arithmetic is checked when the tensor is asked for."""

    operation: ClassVar[str]
    rpc: ClassVar[str]
    """The method of the service that streams it."""
    _depends_on_card: ClassVar[bool] = True
    shape: tuple[int, ...]
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def to_json(self) -> str:
        """The recipe as a document, which `tensorgen.from_json` of this or any later release reads."""
        return documents.dumps(document_of(self))

    def family(self) -> Hashable:
        """Equal for recipes that differ only in seed and stream."""
        return self.operation, _UNSEEDED[self.operation](self)

    def extremes(self) -> tuple[Number, ...]:
        """For a native recipe whose integers are the same in every dtype that holds them: the outermost."""
        return ()

    @staticmethod
    def _default_dtype(conventions: Conventions) -> DType:
        return conventions.value_dtype

    def _set_types(self, dtype: object, profile: object, gpu: object) -> None:
        try:
            types = _types(self.operation, dtype, profile, gpu)
        except TypeError:  # unhashable, and so about to be refused
            types = _types.__wrapped__(self.operation, dtype, profile, gpu)
        self.__dict__.update(types)


@runs_eagerly("with_seed")
class RandomRecipe(BaseRecipe):
    """A recipe with a seed. One made without draws its own, so that every block and retry agrees."""

    seed: int
    stream: int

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
        if self.profile in (Profile.JAX, Profile.JAX_KEY) and (key := key_of(seed)) is not None:
            if is_jax_array(seed):
                check_jax(self, version_of("jax"))
            self.__dict__.update(profile=Profile.JAX_KEY)
            seed = key.seed
        self.__dict__.update(seed=as_seed(seed, self.profile), stream=as_stream(stream))
        if self.stream and not self.profile.is_native:
            raise Unsupported.about("stream", stream, f"0 in profile {self.profile}: only native has streams")


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False, eq=False)
class Linspace(BaseRecipe):
    """`num` evenly spaced values from `start` to `stop`."""

    operation: ClassVar[str] = "linspace"
    rpc: ClassVar[str] = "Linspace"
    _depends_on_card: ClassVar[bool] = False
    start: Number
    stop: Number
    num: int
    endpoint: bool
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        start: ScalarLike,
        stop: ScalarLike,
        num: ScalarLike,
        *,
        endpoint: bool = True,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        count = as_whole("num", num)
        self.__dict__.update(
            start=as_number("start", start),
            stop=as_number("stop", stop),
            num=count,
            shape=(count,),
            endpoint=as_flag("endpoint", endpoint),
        )

    def family(self) -> Hashable:
        """All its fields, and the signs of its ends: the frameworks tell -0.0 from 0.0, and Python's == does not."""
        return super().family(), math.copysign(1, self.start), math.copysign(1, self.stop)

    def __eq__(self, other: object) -> bool:
        return self.family() == other.family() if isinstance(other, Linspace) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.family())


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class Uniform(RandomRecipe):
    """Floats or integers in `[low, high)`, with an optional diagonal overlay."""

    operation: ClassVar[str] = "uniform"
    rpc: ClassVar[str] = "Uniform"
    shape: tuple[int, ...]
    low: Number
    high: Number
    diag: Diagonal | None
    seed: int
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        low: ScalarLike = 0,
        high: ScalarLike = 1,
        *,
        diag: Diagonal | None = None,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(shape=as_shape(shape), low=_as_level("low", low), high=_as_level("high", high), diag=diag)
        if diag is None:
            return
        if not isinstance(diag, Diagonal):
            raise InvalidArgument.about("diag", diag, "Diagonal(num, step, value) or None")
        if (diag.num - 1) * (diag.step + 1) >= self.size:
            most = ceil_div(self.size, diag.step + 1)
            raise InvalidArgument.about("diag.num", diag.num, f"at most {most} at step {diag.step} in {self.shape}")

    def extremes(self) -> tuple[Number, ...]:
        if self.low >= self.high:
            return ()
        return self.low, self.high - 1, *([] if self.diag is None else [self.diag.value])


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False, repr=False)
class Randperm(RandomRecipe):
    """A shuffle of `0..n-1`. With `inverse`, element i is the position of item i in that shuffle."""

    operation: ClassVar[str] = "randperm"
    rpc: ClassVar[str] = "Randperm"
    n: int
    seed: int
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None
    inverse: bool = False

    def __init__(
        self,
        n: ScalarLike,
        *,
        inverse: bool = False,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        count = as_whole("n", n)
        self.__dict__.update(n=count, shape=(count,), inverse=as_flag("inverse", inverse))
        if count > self.dtype.largest_shuffle:
            expected = f"at most {self.dtype.largest_shuffle} in {self.dtype}, which would repeat values beyond that"
            raise InvalidArgument.about("n", n, expected)

    def __repr__(self) -> str:
        shown = (field.name for field in fields(self) if field.name != "inverse" or self.inverse)
        return f"Randperm({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def extremes(self) -> tuple[Number, ...]:
        return 0, self.n - 1

    @staticmethod
    def _default_dtype(conventions: Conventions) -> DType:
        return conventions.shuffle_dtype


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class Normal(RandomRecipe):
    """Normal values. `low` and `high` confine them to `[low, high]`, and are absolute, not multiples of `std`."""

    operation: ClassVar[str] = "normal"
    rpc: ClassVar[str] = "Normal"
    shape: tuple[int, ...]
    mean: float
    std: float
    low: float | None
    high: float | None
    seed: int
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        mean: ScalarLike = 0,
        std: ScalarLike = 1,
        *,
        low: ScalarLike | None = None,
        high: ScalarLike | None = None,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(
            shape=as_shape(shape),
            mean=float(_as_level("mean", mean)),
            std=float(_as_level("std", std)),
            low=None if low is None or is_infinity(low, -1) else float(_as_level("low", low)),
            high=None if high is None or is_infinity(high, 1) else float(_as_level("high", high)),
        )
        if not self.dtype.is_float:
            raise InvalidArgument.about("dtype", str(self.dtype), one_of(FLOATS))
        if self.std < 0:
            raise InvalidArgument.about("std", std, "0 or more")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise InvalidArgument.about("high", high, f"at least low={self.low}")


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class Bernoulli(RandomRecipe):
    """Ones with probability `p`, and else zeros."""

    operation: ClassVar[str] = "bernoulli"
    rpc: ClassVar[str] = "Bernoulli"
    shape: tuple[int, ...]
    p: float
    seed: int
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        p: ScalarLike = 0.5,
        *,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(shape=as_shape(shape), p=float(_as_level("p", p)))
        if not 0 <= self.p <= 1:
            raise InvalidArgument.about("p", p, "a probability from 0 to 1")

    def extremes(self) -> tuple[Number, ...]:
        return 0, 1

    @staticmethod
    def _default_dtype(conventions: Conventions) -> DType:
        return DType.BOOL


class _Indices(RandomRecipe):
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


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class Choice(_Indices):
    """Indices into `weights`, drawn with replacement. The weights need not sum to 1."""

    operation: ClassVar[str] = "choice"
    rpc: ClassVar[str] = "Choice"
    shape: tuple[int, ...]
    weights: Numbers
    seed: int
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        weights: ArrayLike,
        *,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(shape=as_shape(shape), weights=as_weights(weights))
        self._set_items(len(self.weights))


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class Mixture(_Indices):
    """`num` indices into sources of these `sizes`, laid end to end, that keep to the weights in every prefix.

    Each source is walked in a shuffle of its own, and shuffled anew when it is used up. No element depends on `num`.
    """

    operation: ClassVar[str] = "mixture"
    rpc: ClassVar[str] = "Mixture"
    num: int
    sizes: Numbers
    weights: Numbers
    seed: int
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        num: ScalarLike,
        sizes: ArrayLike,
        weights: ArrayLike,
        *,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        count = as_whole("num", num)
        self.__dict__.update(num=count, shape=(count,), sizes=as_numbers("sizes", sizes), weights=as_weights(weights))
        lengths = self.sizes.array
        if len(self.weights) != lengths.size:
            raise InvalidArgument.about("weights", f"{len(self.weights):,} numbers", f"{lengths.size:,}, as in sizes")
        is_lacking = (lengths == 0) & (self.weights.array > 0)
        if is_lacking.any():
            at = int(is_lacking.argmax())
            raise InvalidArgument.about(f"sizes[{at}]", 0, f"1 or more, since weights[{at}] is {self.weights[at]}")
        total = (int((lengths >> 32).sum()) << 32) + int((lengths & 0xFFFFFFFF).sum())  # in halves, lest it overflow
        if total > MAX_ELEMENTS:
            raise InvalidArgument.about("sizes", f"{total} in all", f"at most {MAX_ELEMENTS}")
        self._set_items(total)


Recipe: TypeAlias = Linspace | Uniform | Randperm | Normal | Bernoulli | Choice | Mixture

RECIPES: dict[str, type[Recipe]] = {kind.operation: kind for kind in get_args(Recipe)}
"""The recipe of each operation."""

_UNSEEDED = {
    operation: operator.attrgetter(*(field.name for field in fields(kind) if field.name not in ("seed", "stream")))
    for operation, kind in RECIPES.items()
}


def as_recipe(value: object) -> Recipe:
    """Checks that the value is a recipe."""
    if not isinstance(value, Recipe):
        raise InvalidArgument.about("recipe", value, one_of(kind.__name__ for kind in RECIPES.values()))
    return value


def document_of(recipe: BaseRecipe) -> dict[str, Any]:
    """The object that is a recipe's JSON."""
    return {"version": documents.VERSION, "op": recipe.operation, **documents.plain(recipe)}


def recipe_of(document: Mapping[str, Any]) -> Recipe:
    """The recipe that such an object stands for."""
    arguments = dict(document)
    version, operation = arguments.pop("version", documents.VERSION), arguments.pop("op", None)
    if version not in (documents.VERSION, str(documents.VERSION)):
        raise InvalidArgument.about("version", version, f"{documents.VERSION}; is this SDK too old for it?")
    if not isinstance(operation, str) or operation.lower() not in RECIPES:
        raise InvalidArgument.about("op", operation, one_of(RECIPES))
    recipe: Recipe = documents.build(RECIPES[operation.lower()], arguments, {"diag": Diagonal, "gpu": Gpu})
    return recipe


def from_json(text: str | bytes) -> Recipe:
    """Reads what `to_json` wrote, or a person did. The keys are `op` and the recipe's arguments; `seed` is required."""
    return recipe_of(documents.loads(text))
