"""Samplers that read a few shards at a time, and real Parquet files under a loader's workers."""

import bisect
import functools
import itertools
import multiprocessing
import re
from unittest import mock

import numpy as np
import pytest

from benchmarks.locality import opens_per_shard, shards_of
from tensorgen import InvalidArgument, Unsupported
from tensorgen_server.operations.shard_shuffle import plan
from tests.training.samplers import LOCAL

pytestmark = pytest.mark.frameworks

SIZES = np.random.default_rng(0).integers(0, 40, 300).tolist()
N = sum(SIZES)


def sampler_of(world=1, rank=0, **options):
    from tensorgen.torch import DistributedSampler

    return DistributedSampler(range(N), world, rank, seed=7, **{"shards": SIZES, "window": 12, "pad": False} | options)


def interleaved(samplers):
    return [index for turn in itertools.zip_longest(*samplers) for index in turn if index is not None]


@pytest.mark.parametrize("world", [1, 4, 5])
def test_the_order_is_the_shard_shuffles_on_any_number_of_ranks_also_after_a_resume(client, world):
    order = LOCAL.shard_shuffle(SIZES, 12, seed=7, stream=2).tolist()
    saved = sampler_of(3, client=client)
    saved.set_epoch(2)
    assert list(itertools.islice(saved, 100)) == order[:300:3]
    resumed = [sampler_of(world, rank) for rank in range(world)]
    for each in resumed:
        each.load_state_dict(saved.state_dict())
    assert interleaved(resumed) == order[300:]
    assert resumed[0].locate(order[1234], batch_size=8) == (1234 // world // 8, 1234 % world)


def test_one_size_stands_for_equal_blocks():
    blocks = [*[100] * (N // 100), N % 100]
    assert list(sampler_of(shards=100)) == LOCAL.shard_shuffle(blocks, 12, seed=7).tolist()
    assert list(sampler_of(shards=np.int64(N))) == LOCAL.shard_shuffle([N], 12, seed=7).tolist()
    assert list(sampler_of(shuffle=False)) == list(range(N))


@pytest.mark.parametrize("other", [{"shards": None}, {"shards": SIZES[::-1]}, {"window": 13}])
def test_a_state_belongs_to_its_shards_and_window(other):
    for saver, loader in itertools.permutations([sampler_of(), sampler_of(**other)]):
        with pytest.raises(InvalidArgument, match=r"300 shards.*window 12"):
            loader.load_state_dict(saver.state_dict())


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"shards": SIZES[1:]}, f"shards='{N - SIZES[0]:,} samples in all': expected {N:,}"),
        ({"shards": [N + 1, -1]}, "shards[1]=-1"),
        ({"shards": 0}, "shards=0"),
        ({"window": 0}, "window=0"),
    ],
)
def test_a_mistake_is_named(options, problem):
    with pytest.raises(InvalidArgument, match=f"^{re.escape(problem)}"):
        sampler_of(**options)


def test_shards_are_refused_beside_torchs_order_and_past_a_million():
    from tensorgen.torch import DistributedSampler, MixtureSampler

    with pytest.raises(Unsupported, match="profile='torch'"):
        sampler_of(profile="torch")
    with pytest.raises(InvalidArgument, match="shards=5: expected a size of at least 1,000,000"):
        DistributedSampler(range(10**12), 1, 0, shards=5)
    for shards, problem in ([[5, -1], 2], "shards[0][1]=-1"), ([None, [8]], "shards[1]="), (2, "an entry for each"):
        with pytest.raises(InvalidArgument, match=re.escape(problem)):
            MixtureSampler([4, 9], [1, 1], 9, shards=shards)


@pytest.mark.parametrize("world", [1, 3])
def test_each_pass_of_a_mixture_through_a_sharded_dataset_is_a_shard_shuffle(client, world):
    from tensorgen.torch import MixtureSampler

    sizes, schedule, n = [N, 70, 400, 90], {0: [7, 1, 1, 1], 5000: [5, 1, 4, 1]}, 30_000
    options = {"seed": 7, "shards": [SIZES, None, 10, 30], "window": 12, "client": client}
    got = np.array(interleaved(MixtureSampler(sizes, schedule, n, world, rank, **options) for rank in range(world)))
    plain = LOCAL.mixture(n, sizes, schedule, seed=7)
    datasets = shards_of(plain, sizes)
    assert (shards_of(got, sizes) == datasets).all()
    assert (got == plain)[datasets % 2 == 1].all()  # which have no shards, or no more than the window
    for number, shards in (0, SIZES), (2, [10] * 40):
        own = got[datasets == number] - sum(sizes[:number])
        passes = [LOCAL.shard_shuffle(shards, 12, seed=7, stream=f"mixture/{number}/{each}") for each in range(30)]
        assert own.size > 2 * sizes[number]
        assert own.tolist() == np.concatenate(passes)[: own.size].tolist()
    assert opens_per_shard(shards_of(got[datasets == 0][:N], SIZES), cache=16) < 1.1


def test_a_mixture_makes_the_table_of_each_sharded_dataset_once():
    from tensorgen.torch import MixtureSampler

    sampler = MixtureSampler([10**7] * 12, [1] * 12, 400_000, shards=[1000] * 12)
    with mock.patch.object(plan, "draw", wraps=plan.draw) as draw:  # which runs once for each table
        assert len(set(sampler)) == 400_000
    assert draw.call_count == 12


class Rows:
    """Parquet files as a dataset. Each worker keeps the row groups that it read last, and all count their reads."""

    def __init__(self, paths, cache):
        import pyarrow.parquet as pq

        files = {path: pq.read_metadata(path) for path in paths}
        self.groups = [(path, group) for path, file in files.items() for group in range(file.num_row_groups)]
        self.sizes = [files[path].row_group(group).num_rows for path, group in self.groups]
        self.starts = [0, *itertools.accumulate(self.sizes)]
        self.reads = multiprocessing.Value("q")
        self.read = functools.lru_cache(cache)(self.read)

    def read(self, number):
        import pyarrow.parquet as pq

        with self.reads.get_lock():
            self.reads.value += 1
        path, group = self.groups[number]
        return pq.ParquetFile(path).read_row_group(group, use_threads=False)["id"].to_pylist()

    def __len__(self):
        return self.starts[-1]

    def __getitem__(self, index):
        number = bisect.bisect_right(self.starts, index) - 1
        return self.read(number)[index - self.starts[number]]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    import pyarrow as pa
    import pyarrow.parquet as pq

    paths = [tmp_path_factory.mktemp("parquet") / "part.parquet" for _ in range(12)]
    for number, path in enumerate(paths):
        pq.write_table(pa.table({"id": np.arange(1000) + 1000 * number}), path, row_group_size=15 + number)
    return paths


def ids_of(dataset, sampler):
    from torch.utils.data import DataLoader

    loader = DataLoader(dataset, 4, sampler=sampler, num_workers=2, multiprocessing_context="fork")
    return [index for batch in loader for index in batch.tolist()]


def test_two_ranks_of_two_workers_read_each_row_group_about_once(paths):
    from tensorgen.torch import DistributedSampler

    rows = Rows(paths, cache=6)
    samplers = [DistributedSampler(rows, 2, rank, shards=rows.sizes, window=16) for rank in range(2)]
    assert sorted(index for sampler in samplers for index in ids_of(rows, sampler)) == list(range(12_000))
    assert 600 < len(rows.groups) <= rows.reads.value <= 1.1 * len(rows.groups)
    rows.reads.value = 0
    ids_of(rows, list(DistributedSampler(rows, 12, 0)))
    assert rows.reads.value > 900  # for the 1,000 samples of a plain shuffle


def test_in_a_mixture_each_worker_reads_each_row_group_about_once(paths):
    from torch.utils.data import ConcatDataset

    from tensorgen.torch import MixtureSampler

    parts = [Rows(paths[:8], cache=24), Rows(paths[8:], cache=24)]
    sampler = MixtureSampler(parts, [2, 1], 12_000, 1, 0, shards=[part.sizes for part in parts], window=8)
    assert sorted(ids_of(ConcatDataset(parts), sampler)) == list(range(12_000))
    assert all(part.reads.value <= 2 * 1.1 * len(part.groups) for part in parts)
