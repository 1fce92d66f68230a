"""Tensors that are fetched only where they are indexed."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

import numpy as np

from tensorgen.api.operations import Operations
from tensorgen.values.arguments import Array
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.recipes import Recipe, as_recipe
from tensorgen.values.requests import as_device

_ResultT = TypeVar("_ResultT")


@runs_eagerly("__getitem__")
class Lazy(Generic[_ResultT]):
    """A recipe that can be indexed like the tensor it stands for. From an AsyncClient, await the indexing."""

    def __init__(self, client: Operations[_ResultT], recipe: Recipe, device: str | None = None) -> None:
        self.recipe = as_recipe(recipe)
        self.shape = recipe.shape
        self.dtype = recipe.dtype.dtype
        self.ndim = len(recipe.shape)
        self.size = recipe.size
        self.nbytes = recipe.size * recipe.dtype.itemsize
        self._client = client
        self._device = as_device(device) or None

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no len()")
        return self.shape[0]

    def __getitem__(self, key: Any) -> _ResultT:
        return self._client.fetch(self.recipe, device=self._device, select=(None,) if key is None else key)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.recipe})"


class LazyTensor(Lazy[Array]):
    """An array-like, from `client.lazy`. It can be pickled, and takes its client's settings along."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype=dtype)

    def to_dask(self, chunks: Any = "auto") -> Any:
        """A Dask array whose tasks each fetch their own block. `chunks` is as in `dask.array.from_array`."""
        import dask.array
        import dask.base

        # Dask takes equal names for equal blocks, and what "auto" means depends on its settings.
        chunks = dask.array.core.normalize_chunks(chunks, self.shape, dtype=self.dtype)
        return dask.array.from_array(
            self,
            chunks=chunks,
            name=f"{self.recipe.operation}-{dask.base.tokenize(repr(self.recipe), chunks)}",
            fancy=False,
            getitem=_fetch_block,
            meta=np.empty((0,) * self.ndim, self.dtype),
        )


def _fetch_block(tensor: LazyTensor, key: Any, *_: object, **__: object) -> Array:
    return tensor[key]
