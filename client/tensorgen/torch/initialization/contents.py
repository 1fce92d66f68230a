"""Tracks what the rules have written to one parameter or buffer."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import torch

from tensorgen.api.blocking import BaseClient
from tensorgen.arrays.interop import to_torch
from tensorgen.torch.initialization.blocks import Block, covers, overlap, shape_of, slices_within, whole_block
from tensorgen.torch.initialization.structure import Entry
from tensorgen.values.errors import InvalidArgument, about
from tensorgen.values.recipes import Full, Recipe


class Store(Protocol):
    """Keeps the values of a tensor that had to be computed in full."""

    def save(self, whole: torch.Tensor) -> None:
        """Stores the values of a contiguous CPU tensor."""

    def load(self) -> torch.Tensor:
        """Returns a contiguous copy on the CPU."""


class Patch(NamedTuple):
    """One recorded write: a block, and the recipe of its elements."""

    block: Block
    recipe: Recipe


def fill(client: BaseClient, recipe: Recipe, out: torch.Tensor, select: tuple[slice, ...] | None = None) -> None:
    """Writes a recipe's elements to a tensor on any device, with any strides."""
    if isinstance(recipe, Full):
        out.fill_(recipe.value)
        return
    try:
        client.fetch(recipe, select=select, out=out)
    except InvalidArgument as error:
        if not (error.field or "").startswith("out"):
            raise
        out.copy_(to_torch(client.fetch(recipe, select=select)))  # the client cannot reach this device or layout


class Contents:
    """Describes a tensor's values as a list of patches, applied in order on top of any values in a store.

    An element that nothing has written reads as NaN, so that a result computed from it is detected.
    """

    def __init__(self, entry: Entry, client: BaseClient, store: Store) -> None:
        self.name = entry.name
        self.shape = tuple(entry.tensor.shape)
        self.dtype = entry.tensor.dtype
        self._store = store
        self._is_stored = not (entry.is_parameter or entry.tensor.is_meta)
        self.writes = 0
        self._client = client
        self._patches: list[Patch] = []
        self._whole: torch.Tensor | None = None
        self._is_edited = False
        self._has_nan = False
        self._draws = 0
        self._draws_read = 0

    @property
    def recipe(self) -> Recipe | None:
        """The recipe of the complete tensor, if one recipe describes it."""
        if self._is_stored or len(self._patches) != 1:
            return None
        recipe = self._patches[0].recipe
        return recipe if getattr(torch, recipe.dtype) == self.dtype else None

    def next_stream(self) -> str:
        """Returns the stream of the next draw. A draw that was overwritten before it was read does not count."""
        self._draws += 1
        return self.name if self._draws == 1 else f"{self.name}#{self._draws}"

    def clear(self) -> None:
        """Forgets the values, since all are about to be overwritten."""
        self._patches = []
        self._whole = None
        self._draws = self._draws_read
        self._is_stored = self._is_edited = self._has_nan = False

    def add(self, patch: Patch) -> None:
        """Records a write."""
        self.writes += 1
        if self._whole is not None:
            self._apply(patch, self._whole, whole_block(self.shape))
        if not self._is_edited:
            self._patches.append(patch)

    def open(self, will_edit: bool) -> torch.Tensor:
        """Computes the complete tensor on the CPU, and holds it in memory until `close`."""
        if self._whole is None:
            self._whole = self.computed(whole_block(self.shape))
        if will_edit:
            self._patches = []
            self.writes += 1
            self._is_edited = True
        self._draws_read = self._draws
        return self._whole

    def close(self) -> None:
        """Saves any edits, and releases the complete tensor."""
        if self._whole is not None and self._is_edited:
            self._has_nan = not self._whole.equal(self._whole)  # unlike `isnan`, this allocates nothing
            self._store.save(self._whole)
            self._is_stored = True
        self._whole = None
        self._is_edited = False

    def is_complete(self) -> bool:
        """Returns whether every element has a value."""
        if self._has_nan and self._patches:
            self.open(will_edit=True)
            self.close()
        return not self._has_nan if self._is_stored else self._is_covered()

    def computed(self, block: Block) -> torch.Tensor:
        """Returns a block as a new tensor on the CPU."""
        if self._is_stored:
            out = self._store.load()[slices_within(block, whole_block(self.shape))]
        else:
            out = torch.empty(shape_of(block), dtype=self.dtype, device="cpu")
            if not self._is_covered():
                out.fill_(torch.nan if self.dtype.is_floating_point or self.dtype.is_complex else 0)
        self.write_patches(out, block)
        return out

    def write_patches(self, out: torch.Tensor, block: Block) -> None:
        """Writes the patches to a tensor that holds one block."""
        with about(self.name, "model"):
            for patch in self._patches:
                self._apply(patch, out, block)

    def _apply(self, patch: Patch, out: torch.Tensor, block: Block) -> None:
        if all(common := overlap(patch.block, block)):
            fill(self._client, patch.recipe, out[slices_within(common, block)], slices_within(common, patch.block))

    def _is_covered(self) -> bool:
        return covers([patch.block for patch in self._patches], self.shape)
