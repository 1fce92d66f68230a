"""The methods that every client has. They return arrays, or in AsyncClient awaitables of arrays."""

from __future__ import annotations

import abc
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike

from tensorgen.api.pickling import HasSecrets
from tensorgen.arrays.interop import dtype_for
from tensorgen.arrays.shards import check_seeded
from tensorgen.values.arguments import ScalarLike, ShapeLike, StreamLike
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import InvalidArgument, TensorgenError
from tensorgen.values.jax_keys import SeedLike
from tensorgen.values.profiles import Gpu
from tensorgen.values.recipes import Bernoulli, Choice, Diagonal, Linspace, Mixture, Normal, Randperm, Recipe, Uniform
from tensorgen.values.requests import Request, as_device

ResultT = TypeVar("ResultT")


@runs_eagerly()
class Operations(HasSecrets, abc.ABC, Generic[ResultT]):
    """Sugar over recipes: each method makes one and fetches it."""

    @abc.abstractmethod
    def fetch(self, recipe: Recipe, *, device: str | None = None, select: Any = None, out: Any = None) -> ResultT:
        """The tensor, or with `select` what `tensor[select]` would be, as a writable C-contiguous array.

        `device` says where to compute it, and never changes the bytes. `out` is an array or torch tensor of the
        result's shape and dtype, which is filled and returned; after an error its contents are undefined. Of a DTensor
        only the local shard is computed.
        """

    def linspace(
        self,
        start: ScalarLike,
        stop: ScalarLike,
        num: ScalarLike,
        *,
        endpoint: bool = True,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """`num` evenly spaced values, each the exact value rounded once."""
        dtype = dtype if out is None else dtype_for(out, dtype)
        recipe = Linspace(start, stop, num, endpoint=endpoint, dtype=dtype, profile=profile, gpu=gpu)
        return self.fetch(recipe, device=device, select=select, out=out)

    def uniform(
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
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """Floats, or with an integer dtype integers, in `[low, high)`."""
        recipe = Uniform(shape, low, high, diag=diag, **_source(seed, stream, dtype, profile, gpu, out))
        return self.fetch(recipe, device=device, select=select, out=out)

    def normal(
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
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """Normal values, truncated to `[low, high]` where those are given."""
        recipe = Normal(shape, mean, std, low=low, high=high, **_source(seed, stream, dtype, profile, gpu, out))
        return self.fetch(recipe, device=device, select=select, out=out)

    def randperm(
        self,
        n: ScalarLike,
        *,
        inverse: bool = False,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """A shuffle of `0..n-1`; or with `inverse`, each item's position in it."""
        recipe = Randperm(n, inverse=inverse, **_source(seed, stream, dtype, profile, gpu, out))
        return self.fetch(recipe, device=device, select=select, out=out)

    def bernoulli(
        self,
        shape: ShapeLike,
        p: ScalarLike = 0.5,
        *,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """Ones with probability `p`, and else zeros; by default as bool."""
        recipe = Bernoulli(shape, p, **_source(seed, stream, dtype, profile, gpu, out))
        return self.fetch(recipe, device=device, select=select, out=out)

    def choice(
        self,
        shape: ShapeLike,
        weights: ArrayLike,
        *,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """Indices into `weights`, drawn with replacement."""
        recipe = Choice(shape, weights, **_source(seed, stream, dtype, profile, gpu, out))
        return self.fetch(recipe, device=device, select=select, out=out)

    def mixture(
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
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """Indices into sources laid end to end, each shuffled, that keep to the weights in every prefix."""
        recipe = Mixture(num, sizes, weights, **_source(seed, stream, dtype, profile, gpu, out))
        return self.fetch(recipe, device=device, select=select, out=out)


def _source(
    seed: object, stream: object, dtype: object, profile: str, gpu: Gpu | str | None, out: Any
) -> dict[str, Any]:
    """The arguments that all random recipes have."""
    if out is not None:
        check_seeded(seed, out)
        dtype = dtype_for(out, dtype)
    return {"seed": seed, "stream": stream, "dtype": dtype, "profile": profile, "gpu": gpu}


def batch_of(recipes: Iterable[Recipe], device: object) -> list[Request]:
    """Checks the arguments of `batch`."""
    if not isinstance(recipes, Iterable):
        raise InvalidArgument.about("recipes", recipes, "a list of recipes")
    name = as_device(device) or None
    requests: list[Request] = []
    for recipe in recipes:
        try:
            requests.append(Request.of(recipe, name))
        except TensorgenError as error:
            raise error.in_batch(len(requests)) from None
    return requests
