"""Implements the shuffles of `Sampler` and `DistributedSampler`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorgen.api.sampler.base import BaseSampler
from tensorgen.api.sampler.shards import as_shards, summary_of
from tensorgen.values.arguments import Array, ScalarLike, as_whole
from tensorgen.values.errors import Unsupported, one_of
from tensorgen.values.numbers import Numbers
from tensorgen.values.profiles import Profile, as_profile
from tensorgen.values.recipes import Randperm, ShardShuffle
from tensorgen.values.recipes.sampling import DEFAULT_WINDOW

_PROFILES = Profile.NATIVE, Profile.TORCH, Profile.TORCH_EXACT

_TORCH_BLOCK = 2**22
"""The block size in the torch profile. A server with no room to cache the shuffle recomputes it for each block."""


class Location(NamedTuple):
    """Tells when a sample occurs in an epoch, and on which rank.

    Attributes:
        step: The step, counted from 0 in the epoch.
        rank: The rank that gets the sample.
    """

    step: int
    rank: int


class ShuffleSampler(BaseSampler):
    """Reads each epoch from one shuffle of the indices 0 to `n - 1`."""

    _kind = "tensorgen.Sampler"
    shuffle = True
    shards: Numbers | None = None
    window = DEFAULT_WINDOW

    def _set_profile(self, profile: object) -> None:
        self.profile = as_profile(profile)
        if self.profile not in _PROFILES:
            raise Unsupported.about("profile", str(self.profile), f"{one_of(_PROFILES)}, for a sampler")
        if self.profile is Profile.TORCH_EXACT:  # Both shuffle alike, and all servers and states know TORCH.
            self.profile = Profile.TORCH

    def _set_shards(self, shards: object, window: object) -> None:
        self.shards = as_shards("shards", shards, self.n)
        self.window = as_whole("window", window, 1)
        if self.shards is not None and not self.profile.is_native:
            raise Unsupported.about("profile", str(self.profile), "native beside shards=")

    def locate(self, index: ScalarLike, *, batch_size: int = 1, epoch: ScalarLike | None = None) -> Location | None:
        """Finds the step and the rank at which a sample first occurs in an uninterrupted epoch.

        In the torch profile, this reads the shuffle up to the sample. The native profile computes the answer directly.

        Args:
            index: The index of the sample in the dataset.
            batch_size: The number of samples that a rank takes in a step.
            epoch: The epoch. Default: the current one.

        Returns:
            A named tuple `(step, rank)`, or None if `drop_last` leaves the sample out.

        Raises:
            InvalidArgument: An argument is out of range.

        Example:
            >>> sampler = tensorgen.Sampler(client, 1000, seed=7, rank=2, world_size=4)
            >>> index = list(sampler)[85]
            >>> sampler.locate(index, batch_size=8)
            Location(step=10, rank=2)
        """
        index = as_whole("index", index, 0, self.n - 1)
        batch_size = as_whole("batch_size", batch_size, 1)
        position = self._position_of(index, self._epoch_or_current(epoch))
        drawn, rank = divmod(position, self.world_size)
        return None if self.drop_last and drawn >= self.n // self.world_size else Location(drawn // batch_size, rank)

    def _position_of(self, index: int, epoch: int) -> int:
        if not self.shuffle:
            return index
        if self.profile.is_native:
            return int(self._client.fetch(self._recipe(epoch, inverse=True), select=index))
        before = 0
        with self._client.stream(self._recipe(epoch)) as chunks:
            while not (matches := next(chunks) == index).any():
                before += matches.size
        return before + int(matches.argmax())

    def _recipe(self, epoch: int, inverse: bool = False) -> Randperm | ShardShuffle:
        if self.profile is Profile.TORCH:
            return Randperm(self.n, seed=(self.seed + epoch) % 2**64, profile=self.profile)
        if self.shards is not None:
            return ShardShuffle(self.shards, self.window, inverse=inverse, seed=self.seed, stream=epoch)
        return Randperm(self.n, inverse=inverse, seed=self.seed, stream=epoch)

    def _indices(self, epoch: int, positions: range) -> Array:
        if not self.shuffle:
            return positions.start + positions.step * np.arange(len(positions), dtype=np.int64)
        return self._client.fetch(self._recipe(epoch), select=positions)

    def _identity(self) -> dict[str, str]:
        order = self.profile.value if self.shuffle else "unshuffled"
        if self.shuffle and self.shards is not None:
            order = f"{summary_of(self.shards)}, window {self.window}"
        return {"profile": order, **super()._identity()}

    def _block_sizes(self) -> tuple[int, int]:
        is_held = self.shuffle and self.profile is Profile.TORCH
        return (_TORCH_BLOCK, _TORCH_BLOCK) if is_held else super()._block_sizes()

    def _numbers_in_recipe(self) -> int:
        return len(self.shards or ())
