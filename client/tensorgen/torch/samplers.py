"""Defines the subclasses of torch's `DistributedSampler`. Each resumes in mid-epoch, on any number of ranks."""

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
    """Computes an attribute on each read, unless a value has been assigned to it."""

    def __init__(self, compute: Callable[[Any], int]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._compute(instance)


class TorchSampler(BaseSampler, torch.utils.data.DistributedSampler[_T_co]):  # type: ignore[misc]
    """Adds the attributes of torch's `DistributedSampler` to `BaseSampler`."""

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
        self.num_samples = len(self)
        self.total_size = self._end(0)


class DistributedSampler(ShuffleSampler, TorchSampler[_T_co]):
    """Replaces torch's `DistributedSampler` with one that takes constant memory and resumes in mid-epoch.

    It is a subclass of torch's, and takes the same arguments. Call `set_epoch` before each epoch to get a new shuffle.
    Its `len` is always that of a complete epoch, also after `load_state_dict`.

    Args:
        dataset: The dataset. Only its length is used.
        num_replicas: The number of ranks. Default: the size of the process group.
        rank: The rank of this process. Default: its rank in the process group.
        shuffle: Whether to shuffle. With False, the indices are in increasing order, and no client is needed.
        seed: The seed of the shuffles. All ranks must use the same one.
        drop_last: Whether to leave out the last samples of an epoch if they do not divide evenly among the ranks.
        pad: Whether to repeat the first samples of the epoch so that all ranks get equally many. With False, some ranks
            may get one sample fewer. `drop_last=True` overrides this.
        profile: "native" takes constant memory. "torch" or "torch-exact" gives the same order as torch's sampler, and
            holds the complete shuffle in memory, as torch does.
        shards: The number of samples in each file or row group, or one number for blocks of equal size. The shuffle
            then reads only `window` shards at a time.
        window: The number of shards that are read at a time.
        client: The client that computes the indices. Default: a `LocalClient`, which needs the server package.

    Raises:
        InvalidArgument: An argument has the wrong type or range, the shards do not add up to the dataset's length, or
            `client` is None and only the SDK is installed.
        Unsupported: `profile` is another framework's, or is not "native" although `shards` is given.
        ValueError: `rank` is out of range, or a default needs the process group and it is not initialised. torch's
            constructor raises this.

    Example:
        >>> from torch.utils.data import DataLoader
        >>> from tensorgen.torch import DistributedSampler
        >>> dataset = range(100)
        >>> sampler = DistributedSampler(dataset, num_replicas=2, rank=0, seed=7)
        >>> sampler.set_epoch(1)
        >>> [len(batch) for batch in DataLoader(dataset, batch_size=20, sampler=sampler)]
        [20, 20, 10]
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
    """Serves as the base of the two samplers with weights. It looks up any rank that was not given at each use."""

    _advances_itself = True
    _group: tuple[int, int] | None = None  # The last known rank and size. A loader's worker has no process group.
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
        # torch's constructor is not called, because it needs the process group to be initialised already.
        as_uint64("seed", seed)
        self._set_size(as_whole("num_samples", num_samples), drop_last, pad)
        self.seed = int(seed)
        self.dataset = range(self.n)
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
        """Remembers the rank and the size of the process group, if there is one."""
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self._group = torch.distributed.get_rank(), torch.distributed.get_world_size()

    def _find_ranks(self) -> tuple[int, int]:
        """Returns the rank and the number of ranks. Outside a distributed launch there is one rank."""
        self._note_group()
        given = vars(self)
        if "rank" not in given and "num_replicas" not in given and trainers.is_accelerate_calling():
            self._set_ranks(0, 1)  # This is permanent. accelerate divides the batches among the ranks itself.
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
    """Blends several datasets by weight. It yields indices into their `ConcatDataset`.

    The blend keeps to the weights at every step. Each epoch continues where the last one ended, so no sample repeats
    until its dataset is used up. A complete pass advances the epoch, unless you then call `set_epoch`.

    To change the blend at a checkpoint, create a new sampler and load the saved state into it. Its weights must agree
    with the old ones up to the saved position. It may have more datasets at the end, and another `num_samples`.

    Args:
        datasets: A `ConcatDataset`, or a list of datasets or of their sizes.
        weights: One weight for each dataset, or a schedule: a mapping from positions to the weights that start there.
            A position counts the samples of all ranks and epochs.
        num_samples: The length of an epoch, for all ranks together.
        num_replicas: The number of ranks. Default: the size of the process group, looked up at each use. Outside a
            distributed launch, and in a loader that accelerate has prepared, the default is 1.
        rank: The rank of this process. Default: its rank in the process group, or 0 where the default is one rank.
        seed: The seed of the blend. All ranks must use the same one.
        drop_last: Whether to leave out the last samples of an epoch if they do not divide evenly among the ranks.
        pad: Whether to repeat the first samples of the epoch so that all ranks get equally many. With False, some ranks
            may get one sample fewer. `drop_last=True` overrides this.
        shards: One entry for each dataset: the sizes of its shards, one size for equal blocks, or None.
        window: The number of shards of each dataset that are read at a time.
        client: The client that computes the indices. Default: a `LocalClient`, which needs the server package.

    Raises:
        InvalidArgument: An argument has the wrong type, length or range, an empty dataset has a weight above 0, or
            `client` is None and only the SDK is installed.
        Unsupported: `sizes`, `weights`, `shards` or `window` is assigned after construction.

    Example:
        >>> from torch.utils.data import ConcatDataset
        >>> from tensorgen.torch import MixtureSampler
        >>> corpus = ConcatDataset([["web"] * 900, ["code"] * 100])
        >>> sampler = MixtureSampler(corpus, weights=[3, 1], num_samples=400, seed=7)
        >>> [corpus[index] for index in sampler].count("code")
        100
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
    """Returns the size of each dataset in a mixture's `datasets` argument."""
    if isinstance(datasets, torch.utils.data.ConcatDataset):
        datasets = datasets.datasets
    if getattr(datasets, "ndim", None) == 1:
        return datasets
    if isinstance(datasets, (torch.utils.data.Dataset, str, dict)) or not isinstance(datasets, Iterable):
        raise InvalidArgument.about("datasets", type(datasets), "a ConcatDataset, or a list of datasets or of sizes")
    return [len(each) if isinstance(each, Sized) and getattr(each, "ndim", None) != 0 else each for each in datasets]


class WeightedSampler(_Weighted):
    """Draws samples with one weight for each, as torch's `WeightedRandomSampler` does, and divides them among ranks.

    After a complete pass, the next pass takes the next epoch, unless you call `set_epoch`.

    You can assign to `weights`. The new weights apply from the next index on, and a state that is saved afterwards
    loads only into a sampler that has them. Without replacement, assign them only between passes.

    Args:
        weights: One weight for each sample. They need not add up to 1.
        num_samples: The length of an epoch, for all ranks together.
        num_replicas: The number of ranks. Default: the size of the process group, looked up at each use. Outside a
            distributed launch, and in a loader that accelerate has prepared, the default is 1.
        rank: The rank of this process. Default: its rank in the process group, or 0 where the default is one rank.
        replacement: Whether a sample can be drawn more than once in an epoch. With False, only padding repeats one.
        seed: The seed of the draws. All ranks must use the same one.
        drop_last: Whether to leave out the last samples of an epoch if they do not divide evenly among the ranks.
        pad: Whether to repeat the first samples of the epoch so that all ranks get equally many. With False, some ranks
            may get one sample fewer. `drop_last=True` overrides this.
        client: The client that computes the indices. Default: a `LocalClient`, which needs the server package.

    Raises:
        InvalidArgument: An argument has the wrong type or range, all weights are 0, fewer than `num_samples` weights
            are above 0 without replacement, or `client` is None and only the SDK is installed.
        ResourceExhausted: The weights exceed the `--max-request-bytes` of the client's server.
        Unsupported: Different `weights` are assigned in mid-epoch, without replacement.

    Example:
        >>> from tensorgen.torch import WeightedSampler
        >>> sampler = WeightedSampler([5, 0, 1, 2], num_samples=3, replacement=False, seed=7)
        >>> sorted(sampler)
        [0, 2, 3]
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
        progress = self._current_progress()
        if (progress.start or progress.drawn) and not self._is_complete(progress) and weights != self.weights:
            raise Unsupported(
                "without replacement, new weights in mid-epoch would repeat samples: finish the pass first, or call "
                "set_epoch with another epoch",
                field="weights",
            )

    def _identity(self) -> dict[str, str]:
        return super()._identity() | {"weights": hashlib.sha256(self.weights.digest).hexdigest()}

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
