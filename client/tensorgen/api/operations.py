"""The methods that every client has. They return arrays, or in AsyncClient awaitables of arrays."""

from __future__ import annotations

import abc
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from tensorgen.values.arguments import ScalarLike, ShapeLike
from tensorgen.values.errors import InvalidArgument, TensorgenError
from tensorgen.values.profiles import Gpu
from tensorgen.values.recipes import Diagonal, Linspace, Normal, Randperm, Recipe, Uniform
from tensorgen.values.requests import Request, as_device

ResultT = TypeVar("ResultT")


class Operations(abc.ABC, Generic[ResultT]):
    """Sugar over recipes: each method makes one and fetches it."""

    @abc.abstractmethod
    def fetch(self, recipe: Recipe, *, device: str | None = None, select: Any = None, out: Any = None) -> ResultT:
        """The tensor, or with `select` what `tensor[select]` would be, as a writable C-contiguous array.

        `device` says where to compute it, and never changes the bytes. `out` is an array or torch tensor of the
        result's shape and dtype, which is filled and returned; after an error its contents are undefined.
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
        gpu: Gpu | None = None,
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """`num` evenly spaced values, each the exact value rounded once."""
        recipe = Linspace(start, stop, num, endpoint=endpoint, dtype=dtype, profile=profile, gpu=gpu)
        return self.fetch(recipe, device=device, select=select, out=out)

    def uniform(
        self,
        shape: ShapeLike,
        low: ScalarLike = 0,
        high: ScalarLike = 1,
        *,
        diag: Diagonal | None = None,
        seed: ScalarLike | None = None,
        stream: ScalarLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | None = None,
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """Floats, or with an integer dtype integers, in `[low, high)`."""
        recipe = Uniform(shape, low, high, diag=diag, seed=seed, stream=stream, dtype=dtype, profile=profile, gpu=gpu)
        return self.fetch(recipe, device=device, select=select, out=out)

    def normal(
        self,
        shape: ShapeLike,
        mean: ScalarLike = 0,
        std: ScalarLike = 1,
        *,
        low: ScalarLike | None = None,
        high: ScalarLike | None = None,
        seed: ScalarLike | None = None,
        stream: ScalarLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | None = None,
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """Normal values, truncated to `[low, high]` where those are given."""
        recipe = Normal(
            shape, mean, std, low=low, high=high, seed=seed, stream=stream, dtype=dtype, profile=profile, gpu=gpu
        )
        return self.fetch(recipe, device=device, select=select, out=out)

    def randperm(
        self,
        n: ScalarLike,
        *,
        seed: ScalarLike | None = None,
        stream: ScalarLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | None = None,
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """A shuffle of `0..n-1`."""
        recipe = Randperm(n, seed=seed, stream=stream, dtype=dtype, profile=profile, gpu=gpu)
        return self.fetch(recipe, device=device, select=select, out=out)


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
