"""Tests of a shuffle's randomness. Each takes `shuffle(n, seed, stream, select)` and returns a p-value."""

import itertools

import numpy as np
from scipy import sparse, stats
from scipy.sparse import csgraph

HEAD = np.s_[:200_000]


def _even(labels, count):
    return stats.chisquare(np.bincount(labels, minlength=count)).pvalue


def _independent(x, y, count):
    return stats.chi2_contingency(np.bincount(x * count + y, minlength=count**2).reshape(count, count)).pvalue


def _bins(values, n, count):
    return np.minimum(values / n * count, count - 1).astype(np.int64)


def _seeds(n, most=400):
    """Fewer seeds for larger shuffles."""
    return range(int(np.clip(3e7 // n, 24, most)))


def _heads(shuffle, n):
    return np.stack([shuffle(n, seed, 0, HEAD) for seed in range(max(2, 400_000 // min(n, HEAD.stop)))])


def all_orders(shuffle, n):
    numbers = {order: number for number, order in enumerate(itertools.permutations(range(n)))}
    seen = [numbers[tuple(shuffle(n, seed, 0, None).tolist())] for seed in range(max(10_000, 20 * len(numbers)))]
    return _even(seen, len(numbers))


def position_by_value(shuffle, n):
    """Over many seeds, each of a few positions takes every part of the range, and every remainder, equally often."""
    positions = sorted({0, 1, 2, n // 2, n // 2 + 1, n - 2, n - 1})
    values = np.stack([shuffle(n, seed, 0, positions) for seed in range(3000)])
    count = min(n, 16)
    labels = values if n <= 16 else np.concatenate([_bins(values, n, count), values % count], axis=1)
    return stats.combine_pvalues([_even(column, count) for column in labels.T]).pvalue


def parity(shuffle, n):
    def is_odd(order):
        links = sparse.csr_array((np.ones(n, bool), order, np.arange(n + 1)), (n, n))
        return (n - csgraph.connected_components(links)[0]) % 2

    return stats.binomtest(sum(is_odd(shuffle(n, seed, 0, None)) for seed in _seeds(n)), len(_seeds(n))).pvalue


def fixed_points(shuffle, n):
    """Their number is Poisson with mean 1: that fixes both its mean and how often it is 0."""
    counts = np.array([np.count_nonzero(shuffle(n, seed, 0, None) == np.arange(n)) for seed in _seeds(n, 2000)])
    mean = 2 * stats.norm.sf(abs(counts.sum() - counts.size) / counts.size**0.5)
    return min(mean, stats.binomtest(int((counts == 0).sum()), counts.size, np.exp(-1)).pvalue)


def neighbouring_positions(shuffle, n):
    """Values one place, or one row of the grid, apart: their joint bins, and the digits of their difference."""
    heads, rows = (
        _heads(shuffle, n),
        next(side for side in itertools.count(int(n**0.5) - 1) if side % 2 == 0 and side**2 >= n),
    )
    columns, results = -(-n // rows), []
    below = np.stack([shuffle(n, seed, 0, np.s_[: columns * HEAD.stop : columns]) for seed in range(len(heads))])
    for line in (heads, below):
        first, second = line[:, 0:-1:2].ravel(), line[:, 1::2].ravel()
        results.append(_independent(_bins(first, n, 16), _bins(second, n, 16), 16))
        results.append(_even((second // columns - first // columns) % rows % 2, 2))
        # Too few rounds leave neighbours in one row or column more often than chance does.
        for same, size in (
            (first // columns == second // columns, columns),
            (first % columns == second % columns, rows),
        ):
            results.append(stats.binomtest(int(same.sum()), same.size, (size - 1) / (n - 1)).pvalue)
    return min(results) * len(results)


def low_bits(shuffle, n):
    heads = _heads(shuffle, n)
    return _independent(np.broadcast_to(np.arange(heads.shape[1]) % 16, heads.shape).ravel(), heads.ravel() % 16, 16)


def _pairs(n, draw):
    first, second = (np.concatenate([draw(2 * k + side) for k in range(max(1, 200_000 // n))]) for side in (0, 1))
    return min(_independent(_bins(first, n, 16), _bins(second, n, 16), 16), _independent(first % 16, second % 16, 16))


def neighbouring_seeds(shuffle, n):
    return _pairs(n, lambda k: shuffle(n, k, 0, HEAD))


def neighbouring_streams(shuffle, n):
    return _pairs(n, lambda k: shuffle(n, 7, k, HEAD))


ON_PARTS = [position_by_value, neighbouring_positions, low_bits, neighbouring_seeds, neighbouring_streams]
"""Those that need only parts of a shuffle, and so take any n."""
