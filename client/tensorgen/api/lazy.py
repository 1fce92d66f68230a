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
    """Stands for a tensor, and fetches only the elements that you index. `AsyncClient.lazy` returns one.

    An index is anything that `select` accepts. With an `AsyncClient`, await the indexing.

    Attributes:
        recipe: The recipe of the tensor.
        shape: The shape of the tensor.
        dtype: The NumPy dtype of its elements.
        ndim: The number of axes.
        size: The number of elements.
        nbytes: The bytes that the complete tensor would take.

    Example:
        >>> table = client.lazy(tensorgen.Normal((10**9, 4096), seed=7))
        >>> table.shape, table.nbytes
        ((1000000000, 4096), 16384000000000)
    """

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
    """Stands for a tensor, and fetches only the elements that you index. Create one with `client.lazy`.

    It has the attributes of `Lazy`, such as `shape` and `dtype`. `np.asarray` fetches all of it. A pickle of it
    includes its client's settings.

    Example:
        >>> order = client.lazy(tensorgen.Randperm(10**12, seed=7))
        >>> len(order)
        1000000000000
        >>> order[[0, -1]]
        array([919789889912, 936472304198])
    """

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype=dtype)

    def to_dask(self, chunks: Any = "auto") -> Any:
        """Converts the tensor to a Dask array whose tasks each fetch their own block. It needs the `dask` extra.

        Args:
            chunks: The shape of the blocks, as in `dask.array.from_array`.

        Returns:
            The Dask array. Nothing has been fetched yet.

        Example:
            >>> blocks = client.lazy(tensorgen.Bernoulli((1000, 1000), 0.25, seed=7)).to_dask(chunks=500)
            >>> int(blocks.sum().compute())
            250489
        """
        import dask.array
        import dask.base

        # Dask assumes that arrays with the same name have the same blocks, so resolve "auto" before making the name.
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
