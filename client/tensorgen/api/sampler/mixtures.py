"""Implements `MixtureSampler` without torch. Its epochs are consecutive ranges of one endless mixture."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorgen.api.sampler import trainers
from tensorgen.api.sampler.base import BaseSampler, read_position
from tensorgen.api.sampler.blends import Blend
from tensorgen.api.sampler.shards import as_shards, summary_of
from tensorgen.api.saved_state import check_agrees, check_state, read_decimal
from tensorgen.values.arguments import MAX_ELEMENTS, Array, ScalarLike, as_whole, is_sequence
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.errors import InvalidArgument, Unsupported
from tensorgen.values.locks import cached_property
from tensorgen.values.numbers import Numbers
from tensorgen.values.recipes import Mixture
from tensorgen.values.recipes.sampling import DEFAULT_WINDOW
from tensorgen.values.schedules import Schedule, stages_of


class Sample(NamedTuple):
    """Identifies a sample of a mixture.

    Attributes:
        dataset: The number of the dataset, counted from 0.
        item: The index of the sample within that dataset.
    """

    dataset: int
    item: int


class BlendSampler(BaseSampler):
    """Reads epoch e from the `n` positions of the mixture that start at `offset + e * n`."""

    _kind = "tensorgen.MixtureSampler"
    _state_version = 2
    _offset = 0  # Loading a state with another `n` changes this.
    sizes: Numbers
    weights: Numbers | Schedule
    shards: Sequence[Numbers | None] = ()
    window = DEFAULT_WINDOW

    def _set_blend(self, sizes: Any, weights: Any, shards: Any, window: object) -> None:
        checked = Mixture(0, sizes, weights, seed=0)
        self.__dict__.update(sizes=checked.sizes, weights=checked.weights, window=as_whole("window", window, 1))
        if shards is None:
            return
        is_list = is_sequence(shards) or getattr(shards, "ndim", 0) > 0
        if not is_list or len(shards) != len(self.sizes):
            raise InvalidArgument.about(
                "shards", shards, f"a list with an entry for each of {len(self.sizes)} datasets"
            )
        entries = enumerate(zip(shards, self.sizes.array.tolist(), strict=True))
        self.__dict__.update(shards=tuple(as_shards(f"shards[{at}]", each, size) for at, (each, size) in entries))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("sizes", "weights", "shards", "window"):
            raise Unsupported(
                f"a MixtureSampler's {name} cannot be changed, since samples would repeat. To change the blend, make a "
                "sampler with a schedule of weights, and load this one's state into it",
                field=name,
            )
        super().__setattr__(name, value)

    def __len__(self) -> int:
        """Returns the number of indices that this rank gets in an epoch.

        If Lightning is resuming, this also checks the checkpoint's state, because Lightning does not always load it.

        Raises:
            InvalidArgument: The process group is needed and is not initialised, or this sampler cannot continue the
                state in Lightning's checkpoint.
            Unsupported: Lightning is too old to resume, or cannot change `num_samples` at this checkpoint.

        Example:
            >>> from tensorgen.torch import MixtureSampler
            >>> len(MixtureSampler([900, 100], [3, 1], num_samples=400, num_replicas=8, rank=0))
            50
        """
        if (checkpoint := trainers.lightning_checkpoint(self, self._kind)) is not None:
            _, start = self._read_state(checkpoint.state)
            is_ended = checkpoint.is_restored and start == self.n and checkpoint.state["n"] != str(self.n)
            if is_ended or (checkpoint.reloads and self._offset):
                raise Unsupported(
                    "with another num_samples, Lightning would skip or repeat samples after this checkpoint. Keep "
                    f"num_samples={checkpoint.state['n']}, or change it at a checkpoint that is in mid-epoch for both "
                    "values, without reload_dataloaders_every_n_epochs",
                    field="num_samples",
                )
        return super().__len__()

    def trace(
        self, step: ScalarLike, rank: int | None = None, *, batch_size: int = 1, epoch: ScalarLike | None = None
    ) -> list[Sample]:
        """Finds the samples that a rank gets in one step of an uninterrupted epoch.

        Args:
            step: The step, counted from 0 in the epoch.
            rank: The rank. Default: this sampler's.
            batch_size: The number of samples that a rank takes in a step.
            epoch: The epoch. Default: the current one.

        Returns:
            A named tuple `(dataset, item)` for each sample. `item` is an index into that dataset.

        Raises:
            InvalidArgument: The epoch has no such step, or another argument is out of range.

        Example:
            >>> from tensorgen.torch import MixtureSampler
            >>> sampler = MixtureSampler([900, 100], [3, 1], num_samples=400)
            >>> samples = sampler.trace(step=5, batch_size=8)
            >>> [900 * dataset + item for dataset, item in samples] == list(sampler)[40:48]
            True
        """
        rank = self.rank if rank is None else as_whole("rank", rank, 0, self.world_size - 1)
        batch_size = as_whole("batch_size", batch_size, 1)
        share = range(rank, self._end(0), self.world_size)
        first = as_whole("step", step, 0, ceil_div(len(share), batch_size) - 1) * batch_size
        positions = share[first : first + batch_size]
        indices: list[int] = []
        while len(indices) < len(positions):
            indices += self._block(self._epoch_or_current(epoch), positions[len(indices) :]).tolist()
        datasets = np.searchsorted(self._starts, indices, "right") - 1
        return list(map(Sample, datasets.tolist(), (indices - self._starts[datasets]).tolist()))

    def usage(self, step: ScalarLike, *, batch_size: int = 1, epoch: ScalarLike | None = None) -> list[int]:
        """Counts the samples that all ranks have drawn from each dataset before a step, including earlier epochs.

        Args:
            step: The step, counted from 0 in the epoch. Pass the number of steps in an epoch to count up to its end.
            batch_size: The number of samples that a rank takes in a step.
            epoch: The epoch. Default: the current one.

        Returns:
            One count for each dataset.

        Raises:
            InvalidArgument: The epoch has no such step, or another argument is out of range.

        Example:
            >>> from tensorgen.torch import MixtureSampler
            >>> sampler = MixtureSampler([900, 100], [3, 1], num_samples=400)
            >>> sampler.usage(step=50, batch_size=8)
            [300, 100]
        """
        per_step = as_whole("batch_size", batch_size, 1) * self.world_size
        drawn = min(as_whole("step", step, 0, ceil_div(self.n, per_step)) * per_step, self.n)
        position = _start_of(self._epoch_or_current(epoch), self.n, self._offset) + drawn
        counts: list[int] = self._client.mixture(
            position, self.sizes, self.weights, counts=True, seed=self.seed
        ).tolist()
        return counts

    @cached_property
    def _starts(self) -> Array:
        """The index of the first sample of each dataset."""
        starts: Array = np.cumsum(self.sizes.array) - self.sizes.array
        return starts

    @cached_property
    def _sharded(self) -> dict[int, Numbers]:
        """The shards of each dataset that has more than `window` of them. Other datasets need no shard shuffle."""
        return {at: each for at, each in enumerate(self.shards) if each is not None and each.positives > self.window}

    def _indices(self, epoch: int, positions: range) -> Array:
        before = _start_of(epoch, self.n, self._offset)
        taken = range(before + positions.start, before + positions.stop, positions.step)
        indices = self._client.mixture(MAX_ELEMENTS, self.sizes, self.weights, seed=self.seed, select=taken)
        if self._sharded:
            self._reorder_by_shards(taken, indices)
        return indices

    def _reorder_by_shards(self, positions: range, indices: Array) -> None:
        """Overwrites the indices into sharded datasets, so that each pass through such a dataset is a shard shuffle."""
        # Mix unshuffled datasets of `room` samples each, which never run out, with the same weights. Each result is
        # then `dataset * room + count`, where `count` is the number of earlier samples from that dataset.
        room = MAX_ELEMENTS // len(self.sizes)
        as_whole("position", positions[-1], 0, room - 1)
        endless = np.full(len(self.sizes), room)
        encoded = self._client.mixture(room, endless, self.weights, shuffle=False, seed=self.seed, select=positions)
        datasets = encoded // room
        order = np.argsort(datasets.astype(np.min_scalar_type(len(self.sizes))), kind="stable")  # a radix sort
        datasets = datasets[order]
        passes, counts = np.divmod(encoded[order] - datasets * room, self.sizes[datasets])
        cuts = np.flatnonzero(np.diff(datasets) | np.diff(passes)) + 1
        for first, end in itertools.pairwise([0, *cuts.tolist(), order.size]):
            if (shards := self._sharded.get(int(datasets[first]))) is not None:
                stream = f"mixture/{datasets[first]}/{passes[first]}"
                items = self._client.shard_shuffle(
                    shards, self.window, seed=self.seed, stream=stream, select=counts[first:end]
                )
                indices[order[first:end]] = self._starts[datasets[first]] + items

    def _numbers_in_recipe(self) -> int:
        return stages_of(self.weights)[1].size + sum(map(len, self._sharded.values()))

    def _block_sizes(self) -> tuple[int, int]:
        """Returns larger blocks for many sharded datasets, because a block takes one call for each of them."""
        first, later = super()._block_sizes()
        return first, max(later, min(2**13 * len(self._sharded), 2**20))

    def _blend(self) -> Blend:
        shards = {at: summary_of(each) for at, each in self._sharded.items()}
        return Blend(self.sizes, self.weights, shards, self.window, self._offset)

    @cached_property
    def _blend_text(self) -> str:
        """The blend as JSON. It is cached because a stateful loader saves a state at every step."""
        return self._blend().to_text()

    def _identity(self) -> dict[str, str]:
        # The keys are those of version 1, since torch.distributed.checkpoint fails on a key that a checkpoint lacks.
        return super()._identity() | {"weights": self._blend_text}

    def _read_state(self, state: object) -> tuple[int, int]:
        """Checks a saved state, and returns the epoch and the position at which this sampler continues it.

        This also sets `_offset`, so that the saved epoch keeps its number even if the length of an epoch has changed.
        """
        version = 1 if isinstance(state, Mapping) and state.get("version") == 1 else self._state_version
        state = check_state(state, self._kind, version, (*self._identity(), "epoch", "position"))
        n = as_whole("state.n", read_decimal(state, "n"))
        epoch, start = read_position(state, n)
        saved = self._blend().from_digest(state["weights"]) if version == 1 else Blend.from_text(state["weights"])
        position = _start_of(epoch, n, saved.offset) + start
        self._check_continues(state, saved, position)
        if n != self.n:
            is_finished = n - start < (self.world_size if self.drop_last else 1)
            start = self.n if is_finished else min(start, self.n)
        self._set_offset(position - start - epoch * self.n)
        return epoch, start

    def _follow(self, identity: Mapping[str, Any], position: int) -> None:
        saved = Blend.from_text(identity["weights"])
        self._check_continues(identity, saved, saved.offset + position)
        self._set_offset(saved.offset)

    def _check_continues(self, identity: Mapping[str, Any], saved: Blend, position: int) -> None:
        check_agrees(identity, {"seed": self._identity()["seed"]}, "sampler")
        self._blend().check_continues(saved, position)

    def _set_offset(self, offset: int) -> None:
        if offset != self._offset:
            self._offset = offset
            vars(self).pop("_blend_text", None)


def _start_of(epoch: int, n: int, offset: int) -> int:
    """Returns the position at which an epoch starts. If epochs have grown, an early one can be clamped to 0."""
    return max(offset + epoch * n, 0)
