"""The samplers. Each has a constant `len`, and resumes in no time on any number of ranks."""

from __future__ import annotations

import hashlib
import importlib.util
import os
from collections.abc import Callable, Iterable, Sized
from typing import Any, TypeVar

import torch
from numpy.typing import ArrayLike

from tensorgen.api.blocking import BaseClient
from tensorgen.api.sampler import trainers
from tensorgen.api.sampler.base import BaseSampler, as_client
from tensorgen.api.sampler.shuffles import ShuffleSampler
from tensorgen.values.arguments import MAX_ELEMENTS, Array, ScalarLike, as_flag, as_uint64, as_whole
from tensorgen.values.errors import InvalidArgument, ResourceExhausted, Unsupported
from tensorgen.values.numbers import Numbers, as_weights
from tensorgen.values.recipes import Choice, Mixture
from tensorgen.values.requests import Request

_T_co = TypeVar("_T_co", covariant=True)


def _client_or_local(client: object) -> BaseClient:
    if client is not None:
        return as_client(client)
    if importlib.util.find_spec("tensorgen_server") is None:
        raise InvalidArgument.about("client", None, "a Client, since only the SDK is installed and not the server")
    return as_client(importlib.import_module("tensorgen_server").LocalClient(threads=1))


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
        client: BaseClient | None = None,
    ) -> None:
        as_uint64("seed", seed)
        num_replicas = None if num_replicas is None else as_whole("num_replicas", num_replicas, 1)
        torch.utils.data.DistributedSampler.__init__(self, dataset, num_replicas, rank, True, int(seed), drop_last)
        self._set_size(len(dataset), drop_last, pad)
        self._set_ranks(self.rank, self.num_replicas)
        self._set_profile(profile)
        self.shuffle = as_flag("shuffle", shuffle)
        if self.shuffle or client is not None:
            self._client = _client_or_local(client)


class _Weighted(TorchSampler[int]):
    """`num_samples` is for an epoch of all ranks together. Ranks that were not given are looked up on each use."""

    _advances_itself = True
    _group: tuple[int, int] | None = None  # the rank and size last seen, for a worker that has no process group
    shuffle = True
    weights: Numbers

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
        self._client = _client_or_local(client)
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

    def _lists(self) -> tuple[Numbers, ...]:
        return (self.weights,)

    def _identity(self) -> dict[str, str]:
        digest = hashlib.sha256(b"".join(each.digest for each in self._lists())).hexdigest()
        return {"n": str(self.n), "seed": str(as_uint64("seed", self.seed)), "weights": digest}

    def _block_sizes(self) -> tuple[int, int]:
        first, later = super()._block_sizes()
        return first, max(later, len(self.weights))  # since each request to a server carries the weights


class MixtureSampler(_Weighted):
    """Blends datasets by weight, for a `ConcatDataset` of them. `datasets` is that, or the datasets, or their sizes.

    Each epoch goes on where the last one ended, so no sample repeats until its dataset is used up. The pass after a
    complete one takes the next epoch, unless `set_epoch` says otherwise. The weights and sizes cannot be changed.
    """

    _kind = "tensorgen.MixtureSampler"
    sizes: Numbers

    def __init__(
        self,
        datasets: Iterable[Sized | ScalarLike],
        weights: ArrayLike,
        num_samples: ScalarLike,
        num_replicas: int | None = None,
        rank: int | None = None,
        *,
        seed: int = 0,
        drop_last: bool = False,
        pad: bool = True,
        client: BaseClient | None = None,
    ) -> None:
        checked = Mixture(0, _sizes_of(datasets), weights, seed=0)
        self.__dict__.update(sizes=checked.sizes, weights=checked.weights)
        super().__init__(num_samples, num_replicas, rank, seed, drop_last, pad, client)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("sizes", "weights"):
            raise Unsupported(
                f"a MixtureSampler's {name} cannot be changed: its position in each dataset depends on them, so "
                "samples would repeat",
                field=name,
            )
        super().__setattr__(name, value)

    def _lists(self) -> tuple[Numbers, ...]:
        return self.sizes, self.weights

    def _indices(self, epoch: int, positions: range) -> Array:
        before = epoch * self.n
        taken = range(before + positions.start, before + positions.stop, positions.step)
        return self._client.mixture(MAX_ELEMENTS, self.sizes, self.weights, seed=self.seed, select=taken)


def _sizes_of(datasets: Any) -> Any:
    if isinstance(datasets, torch.utils.data.ConcatDataset):
        datasets = datasets.datasets
    if getattr(datasets, "ndim", None) == 1:
        return datasets
    if isinstance(datasets, (torch.utils.data.Dataset, str, dict)) or not isinstance(datasets, Iterable):
        raise InvalidArgument.about("datasets", type(datasets), "a ConcatDataset, or a list of datasets or of sizes")
    return [len(each) if isinstance(each, Sized) and getattr(each, "ndim", None) != 0 else each for each in datasets]


class WeightedSampler(_Weighted):
    """Draws samples with replacement, by one weight for each, as torch's `WeightedRandomSampler` does for one rank.

    The pass after a complete one takes the next epoch, unless `set_epoch` says otherwise. `weights` may be assigned,
    and the new ones apply from the next index on.
    """

    _kind = "tensorgen.WeightedSampler"

    def __init__(
        self,
        weights: ArrayLike,
        num_samples: ScalarLike,
        num_replicas: int | None = None,
        rank: int | None = None,
        *,
        seed: int = 0,
        drop_last: bool = False,
        pad: bool = True,
        client: BaseClient | None = None,
    ) -> None:
        self.weights = as_weights(weights)
        super().__init__(num_samples, num_replicas, rank, seed, drop_last, pad, client)
        self._check_server_takes(self.weights)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weights":
            value = as_weights(value)
            if "_client" in vars(self):
                self._check_server_takes(value)
        super().__setattr__(name, value)
        if name == "weights" and self._progress is not None:
            self._progress.mark_stale()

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
        return self._client.choice(self.n, self.weights, seed=self.seed, stream=epoch, select=positions)
