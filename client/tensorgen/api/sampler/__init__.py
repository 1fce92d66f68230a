"""Shuffles a dataset of any size among ranks, and resumes mid-epoch. `tensorgen.torch` builds on the same base."""

from __future__ import annotations

from typing import Any

from tensorgen.api.blocking import BaseClient
from tensorgen.api.sampler.base import as_client
from tensorgen.api.sampler.passes import Progress
from tensorgen.api.sampler.shards import ShardsLike
from tensorgen.api.sampler.shuffles import ShuffleSampler
from tensorgen.values.arguments import ScalarLike, as_uint64
from tensorgen.values.recipes.sampling import DEFAULT_WINDOW


class Sampler(ShuffleSampler):
    """A `DataLoader` sampler that gives each rank its share of one shuffle per epoch. It does not import torch.

    Ranks take turns along the shuffle: rank r reads positions r, r + world_size, and so on. Without `drop_last`, the
    last turn is padded from the start of the shuffle, so up to `world_size - 1` samples come twice; with it, that many
    may be left out. With `profile="torch"` it equals torch's `DistributedSampler`. With `shards`, the sizes of
    the dataset's files or one size for equal blocks, it reads only `window` of them at a time.

    After `load_state_dict`, `len` is what is left of the epoch, until a pass has reached its end.
    """

    _has_constant_len = False

    def __init__(
        self,
        client: BaseClient,
        n: ScalarLike,
        *,
        seed: ScalarLike,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
        profile: str = "native",
        shards: ShardsLike = None,
        window: ScalarLike = DEFAULT_WINDOW,
    ) -> None:
        self._client = as_client(client)
        self._set_size(n, drop_last)
        self._set_ranks(rank, world_size)
        self._set_profile(profile)
        self._set_shards(shards, window)
        self.seed = as_uint64("seed", seed)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_drawn" in state:  # pickled by the first release
            drawn, is_resuming = state.pop("_drawn"), state.pop("_resuming")
            state["_is_resuming"] = state["_is_told"] = is_resuming
            state["_progress"] = None if is_resuming else Progress(state["epoch"], state["_start"], drawn)
        super().__setstate__(state)
