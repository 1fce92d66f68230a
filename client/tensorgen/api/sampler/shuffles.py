"""The samplers whose epochs are shuffles."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorgen.api.sampler.base import BaseSampler
from tensorgen.api.sampler.shards import as_shards, summary_of
from tensorgen.values.arguments import Array, ScalarLike, as_uint64, as_whole
from tensorgen.values.errors import Unsupported, one_of
from tensorgen.values.numbers import Numbers
from tensorgen.values.profiles import Profile, as_profile
from tensorgen.values.recipes import Randperm, ShardShuffle
from tensorgen.values.recipes.sampling import DEFAULT_WINDOW

_PROFILES = Profile.NATIVE, Profile.TORCH, Profile.TORCH_EXACT

_TORCH_BLOCK = 2**22
"""Indices in a fetch, for each of which a server without room to keep torch's shuffle makes it again."""


class Location(NamedTuple):
    """When and where a sample comes in an epoch."""

    step: int
    rank: int


class ShuffleSampler(BaseSampler):
    """Each epoch is one shuffle of `0..n-1`."""

    _kind = "tensorgen.Sampler"
    seed: int
    shuffle = True
    shards: Numbers | None = None
    window = DEFAULT_WINDOW

    def _set_profile(self, profile: object) -> None:
        self.profile = as_profile(profile)
        if self.profile not in _PROFILES:
            raise Unsupported.about("profile", str(self.profile), f"{one_of(_PROFILES)}, for a sampler")
        if self.profile is Profile.TORCH_EXACT:  # the same shuffles, by the name that every server and state has
            self.profile = Profile.TORCH

    def _set_shards(self, shards: object, window: object) -> None:
        self.shards = as_shards("shards", shards, self.n)
        self.window = as_whole("window", window, 1)
        if self.shards is not None and not self.profile.is_native:
            raise Unsupported.about("profile", str(self.profile), "native beside shards=")

    def locate(self, index: ScalarLike, *, batch_size: int = 1, epoch: ScalarLike | None = None) -> Location | None:
        """The step and rank at which a sample first comes in an unbroken epoch, by default the present one.

        None if `drop_last` leaves it out. In the torch profile this reads the shuffle up to the sample.
        """
        index, batch_size = as_whole("index", index, 0, self.n - 1), as_whole("batch_size", batch_size, 1)
        position = self._position_of(index, self._epoch_or_present(epoch))
        turn, rank = divmod(position, self.world_size)
        return None if self.drop_last and turn >= self.n // self.world_size else Location(turn // batch_size, rank)

    def _position_of(self, index: int, epoch: int) -> int:
        if not self.shuffle:
            return index
        if self.profile.is_native:
            return int(self._client.fetch(self._recipe(epoch, inverse=True), select=index))
        before = 0
        with self._client.stream(self._recipe(epoch)) as chunks:
            while not (is_it := next(chunks) == index).any():
                before += is_it.size
        return before + int(is_it.argmax())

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
        return {"profile": order, "n": str(self.n), "seed": str(as_uint64("seed", self.seed))}

    def _block_sizes(self) -> tuple[int, int]:
        is_held = self.shuffle and self.profile is Profile.TORCH
        return (_TORCH_BLOCK, _TORCH_BLOCK) if is_held else super()._block_sizes()

    def _numbers_in_recipe(self) -> int:
        return len(self.shards or ())
