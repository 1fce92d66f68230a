"""The samplers. Each has a constant `len`, and resumes in no time on any number of ranks."""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any, TypeVar

import torch
from numpy.typing import ArrayLike

from tensorgen.api.blocking import BaseClient
from tensorgen.api.sampler import trainers
from tensorgen.api.sampler.base import BaseSampler
from tensorgen.api.sampler.mixtures import BlendSampler
from tensorgen.api.sampler.passes import Progress
from tensorgen.api.sampler.shards import ShardsLike
from tensorgen.api.sampler.shuffles import ShuffleSampler
from tensorgen.torch.clients import client_or_local
from tensorgen.values.arguments import MAX_ELEMENTS, Array, ScalarLike, as_flag, as_uint64, as_whole
from tensorgen.values.errors import InvalidArgument, ResourceExhausted, Unsupported
from tensorgen.values.numbers import Numbers, as_weights
from tensorgen.values.recipes import Choice
from tensorgen.values.recipes.sampling import DEFAULT_WINDOW, check_enough_weights
from tensorgen.values.requests import Request
from tensorgen.values.schedules import WeightsLike

_T_co = TypeVar("_T_co", covariant=True)


@functools.cache
def _shared_client() -> BaseClient:
    """Returns the default client of all plain shuffles. Creating a client takes longer than a short epoch.

    Any other sampler gets its own client, so that the tables in that client's cache are freed with the sampler.
    """
    return client_or_local(None, threads=1)


class _Derived:
    """An attribute that is computed on each read, unless a value has been assigned to it."""

    def __init__(self, compute: Callable[[Any], int]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._compute(instance)


class TorchSampler(BaseSampler, torch.utils.data.DistributedSampler[_T_co]):  # type: ignore[misc]
    """The base of the three samplers. It has the attributes of torch's `DistributedSampler`."""

    num_replicas: int

    @_Derived
    def world_size(self) -> int:
        return self.num_replicas

    @_Derived
    def num_samples(self) -> int:
        return len(self)

    @_Derived
    def total_size(self) -> int:
        return self._end(0)

    def _set_ranks(self, rank: object, world_size: object) -> None:
        super()._set_ranks(rank, world_size)
        self.num_replicas = self.world_size
        self.num_samples, self.total_size = len(self), self._end(0)


class DistributedSampler(ShuffleSampler, TorchSampler[_T_co]):
    """A drop-in for torch's, in constant memory, that can be saved and resumed mid-epoch.

    `pad=False` gives each sample exactly once, so some ranks may get one fewer. `profile="torch"` gives torch's very
    order, and holds the whole shuffle as torch does. Without a `client` the indices are made in this process.

    `shards` is the number of samples in each file or row group, or one number for equal blocks. The shuffle then reads
    only `window` of them at a time.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        *,
        pad: bool = True,
        profile: str = "native",
        shards: ShardsLike = None,
        window: ScalarLike = DEFAULT_WINDOW,
        client: BaseClient | None = None,
    ) -> None:
        as_uint64("seed", seed)
        num_replicas = None if num_replicas is None else as_whole("num_replicas", num_replicas, 1)
        torch.utils.data.DistributedSampler.__init__(self, dataset, num_replicas, rank, True, int(seed), drop_last)
        self._set_size(len(dataset), drop_last, pad)
        self._set_ranks(self.rank, self.num_replicas)
        self._set_profile(profile)
        self._set_shards(shards, window)
        self.shuffle = as_flag("shuffle", shuffle)
        if client is not None or self.shuffle:
            is_shared = client is None and self.profile.is_native and self.shards is None
            self._client = _shared_client() if is_shared else client_or_local(client, threads=1)


class _Weighted(TorchSampler[int]):
    """`num_samples` is for an epoch of all ranks together. Ranks that were not given are looked up on each use."""

    _advances_itself = True
    _group: tuple[int, int] | None = None  # the rank and size last seen, for a worker that has no process group
    shuffle = True

    def __init__(
        self,
        num_samples: ScalarLike,
        num_replicas: int | None,
        rank: int | None,
        seed: int,
        drop_last: bool,
        pad: bool,
        client: BaseClient | None,
    ) -> None:
        # torch's constructor is not called, since it needs the process group at once.
        as_uint64("seed", seed)
        self._set_size(as_whole("num_samples", num_samples), drop_last, pad)
        self.seed, self.dataset = int(seed), range(self.n)
        if num_replicas is not None:
            self.num_replicas = as_whole("num_replicas", num_replicas, 1)
        if rank is not None:
            self.rank = as_whole("rank", rank, 0, MAX_ELEMENTS if num_replicas is None else self.num_replicas - 1)
        self._client = client_or_local(client, threads=1)
        self._note_group()

    def __getstate__(self) -> dict[str, Any]:
        self._note_group()
        return super().__getstate__()

    @_Derived
    def num_replicas(self) -> int:
        return self._find_ranks()[1]

    @_Derived
    def rank(self) -> int:
        return self._find_ranks()[0]

    def _note_group(self) -> None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self._group = torch.distributed.get_rank(), torch.distributed.get_world_size()

    def _find_ranks(self) -> tuple[int, int]:
        """Returns the rank and the number of ranks. Outside a distributed launch there is one rank."""
        self._note_group()
        given = vars(self)
        if "rank" not in given and "num_replicas" not in given and trainers.is_accelerate_calling():
            self._set_ranks(0, 1)  # for good: accelerate shares out the batches itself
            return 0, 1
        if self._group is not None:
            size = given.get("num_replicas", self._group[1])
            return as_whole("rank", given.get("rank", self._group[0]), 0, size - 1), size
        if "rank" in given or "num_replicas" in given or os.environ.get("WORLD_SIZE", "1") != "1":
            raise InvalidArgument(
                "this sampler needs its ranks, and the process group has not been initialised: use the sampler after "
                "init_process_group, or give it both num_replicas and rank",
                field="num_replicas",
            )
        return 0, 1


class MixtureSampler(BlendSampler, _Weighted):
    """Blends datasets by weight, for a `ConcatDataset` of them.

    Each epoch goes on where the last one ended, so no sample repeats until its dataset is used up. The pass after a
    complete one takes the next epoch, unless `set_epoch` says otherwise. A saved state loads into any sampler whose
    schedule agrees up to the saved position, also with more datasets at the end or another `num_samples`.

    Args:
        datasets: The `ConcatDataset`, or the datasets, or their sizes.
        weights: One for each dataset, or a mapping from positions to the weights that start there. A position counts
            the samples of all ranks and epochs.
        num_samples: The length of an epoch, for all ranks together.
        shards: For each dataset: the sizes of its shards, one size for equal blocks, or None.
        window: How many shards of each dataset are read at a time.

    Example:
        >>> MixtureSampler(corpus, {0: [7, 2, 1], 10**9: [2, 3, 5]}, 2 * 10**9, shards=[10_000, 500, None])
    """

    def __init__(
        self,
        datasets: Iterable[Sized | ScalarLike],
        weights: WeightsLike,
        num_samples: ScalarLike,
        num_replicas: int | None = None,
        rank: int | None = None,
        *,
        seed: int = 0,
        drop_last: bool = False,
        pad: bool = True,
        shards: Sequence[ShardsLike] | None = None,
        window: ScalarLike = DEFAULT_WINDOW,
        client: BaseClient | None = None,
    ) -> None:
        self._set_blend(_sizes_of(datasets), weights, shards, window)
        _Weighted.__init__(self, num_samples, num_replicas, rank, seed, drop_last, pad, client)


def _sizes_of(datasets: Any) -> Any:
    if isinstance(datasets, torch.utils.data.ConcatDataset):
        datasets = datasets.datasets
    if getattr(datasets, "ndim", None) == 1:
        return datasets
    if isinstance(datasets, (torch.utils.data.Dataset, str, dict)) or not isinstance(datasets, Iterable):
        raise InvalidArgument.about("datasets", type(datasets), "a ConcatDataset, or a list of datasets or of sizes")
    return [len(each) if isinstance(each, Sized) and getattr(each, "ndim", None) != 0 else each for each in datasets]


class WeightedSampler(_Weighted):
    """Draws samples by one weight for each, as torch's `WeightedRandomSampler` does for one rank.

    The pass after a complete one takes the next epoch, unless `set_epoch` says otherwise. `weights` may be assigned,
    and the new ones apply from the next index on. With `replacement=False` no sample comes twice in an epoch, but for
    padding, and `weights` may be assigned only between passes.
    """

    _kind = "tensorgen.WeightedSampler"
    replacement = True
    weights: Numbers

    def __init__(
        self,
        weights: ArrayLike,
        num_samples: ScalarLike,
        num_replicas: int | None = None,
        rank: int | None = None,
        *,
        replacement: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        pad: bool = True,
        client: BaseClient | None = None,
    ) -> None:
        checked = as_weights(weights)
        self.replacement = as_flag("replacement", replacement)
        if not self.replacement:
            self._kind += "(replacement=False)"
        super().__init__(num_samples, num_replicas, rank, seed, drop_last, pad, client)
        self.weights = checked

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weights":
            value = as_weights(value)
            self._check_server_takes(value)
            if not self.replacement:
                self._check_no_sample_repeats(value)
        super().__setattr__(name, value)
        if name == "weights" and self._progress is not None:
            self._progress.mark_stale()

    def _check_no_sample_repeats(self, weights: Numbers) -> None:
        check_enough_weights("num_samples", self.n, weights)
        progress = self._progress or Progress(*self._next_place())
        if (progress.start or progress.drawn) and not self._is_complete(progress) and weights != self.weights:
            raise Unsupported(
                "without replacement, new weights in mid-epoch would repeat samples: finish the pass first, or call "
                "set_epoch with another epoch",
                field="weights",
            )

    def _identity(self) -> dict[str, str]:
        digest = hashlib.sha256(self.weights.digest).hexdigest()
        return {"n": str(self.n), "seed": str(as_uint64("seed", self.seed)), "weights": digest}

    def _numbers_in_recipe(self) -> int:
        return len(self.weights)

    def _check_server_takes(self, weights: Numbers) -> None:
        try:
            self._client._check_limits(Request.of(Choice(0, weights, seed=0)))
        except ResourceExhausted as error:
            raise ResourceExhausted(
                f"the server does not take {len(weights):,} weights ({error}). Leave out client=, which draws the same "
                "indices in this process, or raise that limit: a request has 8 bytes for each weight",
                field=error.field,
            ) from None

    def _indices(self, epoch: int, positions: range) -> Array:
        return self._client.choice(
            self.n, self.weights, replace=self.replacement, seed=self.seed, stream=epoch, select=positions
        )
