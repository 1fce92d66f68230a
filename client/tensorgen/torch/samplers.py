"""The samplers. Each has a constant `len`, and resumes in no time on any number of ranks."""

from __future__ import annotations

import hashlib
import importlib.util
import os
from collections.abc import Iterable, Sized
from typing import Any, TypeVar

import torch
from numpy.typing import ArrayLike

from tensorgen.api.blocking import BaseClient
from tensorgen.api.sampler.base import BaseSampler, as_client
from tensorgen.api.sampler.shuffles import ShuffleSampler
from tensorgen.values.arguments import MAX_ELEMENTS, Array, ScalarLike, as_flag, as_uint64, as_whole
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.numbers import Numbers
from tensorgen.values.recipes import Choice, Mixture

_T_co = TypeVar("_T_co", covariant=True)


def _client_or_local(client: object) -> BaseClient:
    if client is not None:
        return as_client(client)
    if importlib.util.find_spec("tensorgen_server") is None:
        raise InvalidArgument.about("client", None, "a Client, since only the SDK is installed and not the server")
    return as_client(importlib.import_module("tensorgen_server").LocalClient(threads=1))


class _Distributed(BaseSampler, torch.utils.data.DistributedSampler[_T_co]):  # type: ignore[misc]
    def _set_up(self, dataset: Sized, world_size: Any, rank: Any, seed: Any, drop_last: bool, pad: bool) -> None:
        as_uint64("seed", seed)
        world_size = None if world_size is None else as_whole("num_replicas", world_size, 1)
        torch.utils.data.DistributedSampler.__init__(self, dataset, world_size, rank, True, int(seed), drop_last)
        self._set_shares(len(dataset), self.rank, self.num_replicas, drop_last, pad)
        self.num_samples = len(self)
        self.total_size = self.num_samples * self.world_size if self.pad or self.drop_last else self.n


class DistributedSampler(ShuffleSampler, _Distributed[_T_co]):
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
        self._set_up(dataset, num_replicas, rank, seed, drop_last, pad)
        self._set_profile(profile)
        self.shuffle = as_flag("shuffle", shuffle)
        if self.shuffle or client is not None:
            self._client = _client_or_local(client)


class _Weighted(_Distributed[int]):
    """`num_samples` is for an epoch of all ranks together. Outside a distributed run there is one rank."""

    weights: Numbers

    def __init__(
        self,
        lists: tuple[Numbers, ...],
        num_samples: ScalarLike,
        num_replicas: int | None,
        rank: int | None,
        seed: int,
        drop_last: bool,
        pad: bool,
        client: BaseClient | None,
    ) -> None:
        is_grouped = torch.distributed.is_available() and torch.distributed.is_initialized()
        if num_replicas is None and rank is None and not is_grouped and os.environ.get("WORLD_SIZE", "1") == "1":
            num_replicas, rank = 1, 0
        self._set_up(range(as_whole("num_samples", num_samples)), num_replicas, rank, seed, drop_last, pad)
        self._client = _client_or_local(client)
        self._digest = hashlib.sha256(b"".join(each.digest for each in lists)).hexdigest()

    def _identity(self) -> dict[str, str]:
        return {"n": str(self.n), "seed": str(as_uint64("seed", self.seed)), "weights": self._digest}

    def _block_sizes(self) -> tuple[int, int]:
        first, later = super()._block_sizes()
        return first, max(later, len(self.weights))  # since each request to a server carries the weights


class MixtureSampler(_Weighted):
    """Blends datasets by weight, for a `ConcatDataset` of them. `datasets` is that, or the datasets, or their sizes.

    Each epoch goes on where the last one ended, so no sample repeats until its dataset is used up.
    """

    _kind = "tensorgen.MixtureSampler"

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
        self.sizes, self.weights = checked.sizes, checked.weights
        super().__init__((self.sizes, self.weights), num_samples, num_replicas, rank, seed, drop_last, pad, client)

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
    """Draws samples with replacement, by one weight for each, as torch's `WeightedRandomSampler` does for one rank."""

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
        self.weights = Choice(0, weights, seed=0).weights
        super().__init__((self.weights,), num_samples, num_replicas, rank, seed, drop_last, pad, client)

    def _indices(self, epoch: int, positions: range) -> Array:
        return self._client.choice(self.n, self.weights, seed=self.seed, stream=epoch, select=positions)
