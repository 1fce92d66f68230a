"""Shuffles a dataset of any size among ranks, and resumes mid-epoch."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from tensorgen.api.background import Helpers
from tensorgen.api.blocking import BaseClient
from tensorgen.api.saved_state import check_state, read_decimal
from tensorgen.values.arguments import Array, ScalarLike, as_flag, as_uint64, as_whole
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.errors import InvalidArgument, Unsupported, one_of
from tensorgen.values.profiles import Profile, as_profile
from tensorgen.values.recipes import Randperm

_KIND, _VERSION = "tensorgen.Sampler", 1

_BLOCKS = {Profile.NATIVE: (2**12, 2**16), Profile.TORCH: (2**22, 2**22)}
"""Indices in the first fetch and in later ones. For torch the server shuffles everything anew for each fetch."""

_LIST = 4096


class Sampler:
    """A `DataLoader` sampler that gives each rank its share of one shuffle per epoch.

    Ranks take turns along the shuffle: rank r reads positions r, r + world_size, and so on. Without `drop_last`, the
    last turn is padded from the start of the shuffle, so up to `world_size - 1` samples come twice; with it, that many
    may be left out. With `profile="torch"` it equals torch's `DistributedSampler`.
    """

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
    ) -> None:
        if not isinstance(client, BaseClient):
            raise InvalidArgument.about("client", type(client), "a Client or a LocalClient")
        self.n = as_whole("n", n)
        self.seed = as_uint64("seed", seed)
        self.world_size = as_whole("world_size", world_size, 1)
        self.rank = as_whole("rank", rank, 0, self.world_size - 1)
        self.drop_last = as_flag("drop_last", drop_last)
        self.profile = as_profile(profile)
        if self.profile not in _BLOCKS:
            raise Unsupported.about("profile", str(self.profile), f"{one_of(_BLOCKS)}, for a sampler")
        self.epoch = 0
        self._client = client
        self._start = 0  # where in the shuffle the present or next pass starts
        self._drawn = 0  # by this rank, in the present pass
        self._resuming = False  # whether the next pass keeps _start

    def set_epoch(self, epoch: ScalarLike) -> None:
        """Picks the epoch's shuffle. Naming the epoch that was just restored keeps the restored position."""
        epoch = as_whole("epoch", epoch)
        if not (self._resuming and epoch == self.epoch):
            self.epoch, self._start, self._drawn, self._resuming = epoch, 0, 0, False

    def __len__(self) -> int:
        """How many indices a pass gives this rank: after a restore, what is left of the epoch."""
        return self._turns(self._start if self._resuming or self._drawn < self._turns(self._start) else 0)

    def __iter__(self) -> Iterator[int]:
        # A generator, so that nothing changes before the first index is drawn: loaders make spare iterators.
        self._start, self._drawn, self._resuming = self._start if self._resuming else 0, 0, False
        blocks = self._blocks(self._recipe(), self._start)
        with contextlib.closing(Helpers(1, "tensorgen-sampler")) as prefetcher:
            block = next(blocks, None)
            while block is not None:
                following = prefetcher.submit(lambda: next(blocks, None))
                for at in range(0, block.size, _LIST):
                    for index in block[at : at + _LIST].tolist():
                        self._drawn += 1
                        yield index
                block = following.result()

    def state_dict(self, consumed: ScalarLike | None = None) -> dict[str, Any]:
        """The place in the epoch, ready for `json.dumps`, and the same on ranks that have consumed equally many.

        `consumed` is how many indices this rank has really used since the pass began. It defaults to how many were
        drawn, which is more if a loader prefetches.
        """
        used = self._drawn if consumed is None else as_whole("consumed", consumed, 0, self._turns(self._start))
        return {
            "kind": _KIND,
            "version": _VERSION,
            "profile": self.profile.value,
            "n": str(self.n),
            "seed": str(self.seed),
            "epoch": str(self.epoch),
            "position": str(min(self.n, self._start + used * self.world_size)),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a saved place. The rank and world size may differ from the saver's."""
        state = check_state(state, _KIND, _VERSION, ("profile", "n", "seed", "epoch", "position"))
        own = self.state_dict()
        for key in ("profile", "n", "seed"):
            if state[key] != own[key]:
                raise InvalidArgument.about(f"state.{key}", state[key], f"{own[key]}, as this sampler has")
        epoch = as_whole("state.epoch", read_decimal(state, "epoch"))
        start = as_whole("state.position", read_decimal(state, "position"), 0, self.n)
        self.epoch, self._start, self._drawn, self._resuming = epoch, start, 0, True

    def _turns(self, start: int) -> int:
        left = self.n - start
        return left // self.world_size if self.drop_last else ceil_div(left, self.world_size)

    def _recipe(self) -> Randperm:
        if self.profile is Profile.TORCH:
            return Randperm(self.n, seed=(self.seed + self.epoch) % 2**64, profile=self.profile)
        return Randperm(self.n, seed=self.seed, stream=self.epoch)

    def _blocks(self, recipe: Randperm, start: int) -> Iterator[Array]:
        step = self.world_size
        positions = range(start + self.rank, start + self.rank + self._turns(start) * step, step)
        inside = range(positions.start, min(positions.stop, self.n), step)
        size, later_size = _BLOCKS[self.profile]
        while inside:
            block, inside, size = inside[:size], inside[size:], later_size
            yield self._client.fetch(recipe, select=slice(block.start, block.stop, step))
        if positions and positions[-1] >= self.n:
            yield self._client.fetch(recipe, select=[positions[-1] % self.n])
