"""Defines `Sampler`, which needs no torch. The modules of this package also serve the samplers in `tensorgen.torch`."""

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
    """Gives each rank its share of one shuffle per epoch, and resumes in mid-epoch. It does not import torch.

    Pass it to a `DataLoader` as `sampler=`, and call `set_epoch` before each epoch. Rank r reads positions r,
    r + `world_size`, and so on, of the shuffle. By default the epoch is padded with its own first samples, so that all
    ranks get equally many. Up to `world_size - 1` samples then occur twice.

    After `load_state_dict`, `len` is the number of indices left in the epoch, until a pass has reached the end.

    Args:
        client: The `Client` or `LocalClient` that computes the indices.
        n: The number of samples in the dataset.
        seed: The seed of the shuffles. All ranks must use the same one.
        rank: The rank of this process, from 0 to `world_size - 1`.
        world_size: The number of ranks.
        drop_last: Whether to leave out the last samples of an epoch if they do not divide evenly among the ranks.
        profile: "native" takes constant memory. "torch" or "torch-exact" gives the order of torch's
            `DistributedSampler`, and holds the complete shuffle in the memory of the process that computes it.
        shards: The number of samples in each file or row group, or one number for blocks of equal size. The shuffle
            then reads only `window` shards at a time.
        window: The number of shards that are read at a time.

    Raises:
        InvalidArgument: An argument has the wrong type or range, or the shards do not add up to `n`.
        Unsupported: `profile` is another framework's, or is not "native" although `shards` is given.

    Example:
        >>> ranks = [tensorgen.Sampler(client, 10, seed=7, rank=rank, world_size=2) for rank in range(2)]
        >>> len(ranks[0])
        5
        >>> sorted([*ranks[0], *ranks[1]])
        [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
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
        if "_drawn" in state:  # Some stored pickles have these two attributes instead of a Progress.
            drawn = state.pop("_drawn")
            is_resuming = state.pop("_resuming")
            state["_is_resuming"] = state["_is_told"] = is_resuming
            state["_progress"] = None if is_resuming else Progress(state["epoch"], state["_start"], drawn)
        super().__setstate__(state)
