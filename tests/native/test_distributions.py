"""Exponential, Gumbel, Laplace, gamma, beta and Poisson, beside SciPy's distributions and at their edges."""

import math

import mpmath
import numpy as np
import pytest
from scipy import stats

from tensorgen import Beta, DType, Exponential, Gamma, Gumbel, InvalidArgument, Laplace, Poisson, Unsupported
from tensorgen.values.dtypes import FLOATS
from tensorgen.values.recipes.poisson import greatest_count
from tensorgen.values.selection import select
from tensorgen_server.backends.cpu import NativeKernel
from tensorgen_server.operations.catalog import OPERATIONS
from tensorgen_server.operations.common import elementary
from tests.compiler.test_floats import apply
from tests.support import specification
from tests.support.plans import plan_of
from tests.support.strategies import assert_same

SIZE = 4_000_000
TAILS = np.array([5e-6, 2e-5, 1e-4, 1e-3, 1e-2])
SHARES = np.concatenate([TAILS, np.linspace(0.04, 0.96, 47), 1 - TAILS[::-1]])


def fit(values, distribution, least=-math.inf, most=math.inf):
    """The lowest p-value of a chi-square test over all bins, and of the counts beyond each quantile in the tails.

    Bins end at `least` and `most`, past which the dtype cannot tell values apart.
    """
    edges = np.unique(np.clip(distribution.ppf(SHARES), least, most))
    below = distribution.cdf(edges)
    edges, below = edges[(below > 1e-6) & (below < 1 - 1e-6)], below[(below > 1e-6) & (below < 1 - 1e-6)]
    found = np.searchsorted(np.sort(values), edges, "right")
    counts, expected = np.diff([0, *found, values.size]), np.diff([0, *below, 1]) * values.size
    in_tails = np.minimum(stats.binom.cdf(found, values.size, below), stats.binom.sf(found - 1, values.size, below))
    return min(stats.chisquare(counts, expected).pvalue, 10 * in_tails.min())


class Corrected:
    """A gamma or Poisson distribution with a mean of 1e9 or more, where SciPy's tails lose their accuracy.

    It is the normal one with the first term of the Edgeworth series. The next is of the order of 1 / mean.
    """

    def __init__(self, mean, is_count):
        self.mean, self.std, self.is_count = mean, math.sqrt(mean), is_count

    def ppf(self, shares):
        return np.floor(self.mean + self.std * stats.norm.ppf(shares))

    def cdf(self, x):
        z, skew = (x - self.mean + 0.5 * self.is_count) / self.std, (1 if self.is_count else 2) / self.std
        return stats.norm.cdf(z) - stats.norm.pdf(z) * skew / 6 * (z * z - 1)


def cases():
    for dtype in ("float32", "float64"):
        yield Exponential(SIZE, 0.3, seed=1, dtype=dtype), stats.expon(0, 0.3)
        yield Gumbel(SIZE, -2, 3, seed=1, dtype=dtype), stats.gumbel_r(-2, 3)
        yield Laplace(SIZE, 2, 0.5, seed=1, dtype=dtype), stats.laplace(2, 0.5)
    for alpha in (1e-3, 0.05, 0.5, 0.999, 1, 1.001, 30, 1e5):
        yield Gamma(SIZE, alpha, 2, seed=1, dtype="float64"), stats.gamma(alpha, 0, 2)
    for alpha in (1e9, 1e15):
        yield Gamma(SIZE, alpha, seed=1, dtype="float64"), Corrected(alpha, is_count=False)
    for pair in ((1e-3, 2e-3), (0.2, 0.2), (0.5, 7), (1, 1), (3, 0.3), (2, 5), (1e-3, 1e9), (1e6, 3e6)):
        yield Beta(SIZE, *pair, seed=1, dtype="float64"), stats.beta(*pair)
    for rate in (1e-4, 0.7, 10, 127.9, 128, 128.625, 1000.5, 1e6):
        yield Poisson(SIZE, rate, seed=1), stats.poisson(rate)
    for rate in (1e9 + 0.5, 1e15):
        yield Poisson(SIZE, rate, seed=1), Corrected(rate, is_count=True)


def fit_of(recipe, values, distribution):
    limits = {Gamma: [1e-300], Beta: [1e-300, 1 - 2**-30]}.get(type(recipe), [])
    return fit(values.astype(np.float64), distribution, *limits)


@pytest.mark.parametrize(("recipe", "distribution"), cases(), ids=lambda each: repr(each)[:70] * hasattr(each, "seed"))
def test_the_distribution_and_its_tails(local, recipe, distribution):
    values = local.fetch(recipe)
    assert np.isfinite(values).all()
    assert fit_of(recipe, values, distribution) > 1e-4
    ranks = stats.rankdata(values[:200_000])
    for lag in (1, 2, 4, 1024):
        assert abs(np.corrcoef(ranks[lag:], ranks[:-lag])[0, 1]) < 0.012


def computed_with(recipe, parameters):
    out = np.empty(recipe.size, recipe.dtype.dtype)
    NativeKernel(select(recipe.shape), recipe.dtype, parameters, None).write(plan_of(recipe).key, 0, out.view(np.uint8))
    return out


def with_cube(rule, field, **changes):
    return rule._replace(**{field: getattr(rule, field)._replace(**changes)})


@pytest.mark.parametrize(
    ("recipe", "distribution", "break_it"),
    [
        (Exponential(SIZE, seed=1), stats.expon(), lambda line: type(line)(0.0, 1.01, line.least)),
        (Exponential(SIZE, seed=1), stats.expon(), lambda line: type(line)(0.0, 1.0, 2.0**-16)),
        (Gumbel(SIZE, seed=1), stats.gumbel_r(), lambda line: type(line)(0.0, 1.0, -2.35)),
        (Laplace(SIZE, seed=1), stats.laplace(), lambda line: type(line)(0.01, 1.0, line.least)),
        (Gamma(SIZE, 2, seed=1), stats.gamma(2), lambda rule: with_cube(rule, "cube", slope=0.253)),
        (Gamma(SIZE, 0.5, seed=1), stats.gamma(0.5), lambda rule: with_cube(rule, "cube", decay=2.02)),
        (
            Beta(SIZE, 2, 0.5, seed=1, dtype="float64"),
            stats.beta(2, 0.5),
            lambda pair: with_cube(pair, "second", decay=1.98),
        ),
        (Poisson(SIZE, 200, seed=1), stats.poisson(200), lambda hat: hat._replace(height=1.1)),
        (Poisson(SIZE, 200, seed=1), stats.poisson(200), lambda hat: hat._replace(greatest=260.0)),
    ],
)
def test_a_broken_version_is_rejected(recipe, distribution, break_it):
    """Three of them differ in fewer than 3 values of 100,000, all in one tail."""
    parameters = plan_of(recipe).parameters
    assert fit_of(recipe, computed_with(recipe, parameters), distribution) > 1e-4
    assert fit_of(recipe, computed_with(recipe, break_it(parameters)), distribution) < 1e-6


def test_log_and_exp_are_accurate_to_their_ends():
    rng = np.random.default_rng(0)
    longs = rng.integers(2**64, size=2000, dtype=np.uint64) >> rng.integers(65, size=2000, dtype=np.uint64)
    longs = np.concatenate([longs, ~longs])
    words, xs = (longs >> np.uint64(32)).astype(np.uint32), -np.r_[0, 745.2, 1e300, 745 * rng.random(3997) ** 4]
    results = [apply(elementary.standard_exponential, f"f{bits.itemsize}", bits) for bits in (words, longs)]
    results.append(apply(elementary.exp, np.float64, xs))
    with mpmath.workdps(50):
        for got, bits, tolerance in zip(results, (words, longs), (3e-7, 6e-16), strict=False):
            exact = [float(-mpmath.log((mpmath.mpf(b) + 0.5) / 2 ** (8 * bits.itemsize))) for b in bits.tolist()]
            np.testing.assert_allclose(got, exact, rtol=tolerance)
        np.testing.assert_allclose(results[2], [float(mpmath.exp(x)) for x in xs.tolist()], rtol=3e-16, atol=5e-324)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", [Exponential, Gumbel, Laplace])
def test_the_most_extreme_bits_fit_the_greatest_scale_that_is_accepted(local, kind, dtype):
    reach, ones = (46, 2**64 - 1) if dtype is DType.FLOAT64 else (23, 2**32 - 1)
    scale = math.nextafter(dtype.max / reach, 0)
    assert np.isfinite(local.fetch(kind(9, scale=scale, dtype=dtype)).astype(np.float64)).all()
    element = specification.location_scale(lambda bits, _: bits, kind.operation, 0, scale, dtype)
    assert 0.94 * dtype.max < max(abs(element(bits)) for bits in (0, 1, ones - 1, ones)) < dtype.max
    with pytest.raises(InvalidArgument, match=f"scale=.*inside {dtype}"):
        local.fetch(kind(9, scale=scale * 1.01, dtype=dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_an_exponential_value_is_never_zero(local, dtype):
    least = math.ldexp(1, dtype.tiny_exponent)
    values = local.exponential(10_000, 4 * least, seed=1, dtype=dtype).astype(np.float64)
    assert values.min() == least
    assert np.mean(values == least) == pytest.approx(stats.expon(0, 4).cdf(1.5), abs=0.02)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [("exponential", [9]), ("gumbel", [1, 2]), ("laplace", []), ("gamma", [0.1]), ("beta", [0.2, 0.2])],
)
def test_16_bit_values_are_the_float32_ones_rounded(local, name, arguments, dtype):
    wide, narrow = (getattr(local, name)(100_000, *arguments, seed=1, dtype=each) for each in ("float32", dtype))
    assert_same(narrow, wide.astype(narrow.dtype))


@pytest.mark.parametrize("alpha", [5e-324, 1e-310, 1e-300, 1e-30, 1e-7])
def test_beta_with_two_tiny_parameters_is_a_coin_with_their_odds(local, alpha):
    values = local.beta(100_000, alpha, 3 * alpha, seed=1, dtype="float64")
    assert np.mean((values == 0) | (values == 1)) > 0.999
    assert stats.binomtest(int((values > 0.5).sum()), values.size, 0.25).pvalue > 1e-3
    assert not local.beta(1000, alpha, 1, seed=1).any()
    assert (local.beta(1000, 0.5, alpha, seed=1) == 1).all()
    assert not local.gamma(1000, alpha, seed=1).any()


def test_a_huge_rate_reaches_every_last_digit_and_a_rate_of_zero_only_zero(client):
    assert stats.chisquare(np.bincount(client.poisson(200_000, 1e15, seed=1) % 64)).pvalue > 1e-3
    assert_same(client.poisson(1000, 0), np.zeros(1000, np.int64))


def test_the_hat_of_poisson_lies_above_the_probabilities_and_accepts_most_attempts():
    """The published height fails this at 128.625, among others."""
    u = np.linspace(0.001, 0.999, 50_001)
    edge = np.minimum(u, 1 - u)
    for rate in [*np.linspace(128, 131, 25), *np.geomspace(131, 1e8, 30)]:
        hat = plan_of(Poisson(1, rate)).parameters
        counts = np.floor((2 * hat.a / edge + hat.b) * (u - 0.5) + rate + 0.43)
        assert 0.99 < (stats.poisson.pmf(counts, rate) * (hat.a / edge**2 + hat.b)).max() / hat.height < 0.998
        assert 1 / hat.height > 0.84


def test_the_counts_that_are_left_out_have_no_weight():
    assert max(stats.poisson.sf(greatest_count(rate), rate) for rate in np.geomspace(1e-3, 1e7, 300)) < 1e-29
    assert stats.poisson.cdf(15, 128) < 1e-35


@pytest.mark.parametrize(
    ("recipe", "reject_all", "expected"),
    [
        (Poisson(1500, 200.5), lambda hat: hat._replace(greatest=0.0), 200),
        (Gamma(1500, 2, 3, dtype="float64"), lambda rule: with_cube(rule, "cube", slope=math.nan), 5),
    ],
)
def test_an_element_whose_attempts_all_fail_ends_at_the_centre(recipe, reject_all, expected):
    parameters, indices = reject_all(plan_of(recipe).parameters), np.arange(9, dtype=np.uint64)
    assert set(computed_with(recipe, parameters)) == {expected}
    reference = OPERATIONS[recipe.operation].reference
    assert set(reference.elements(indices, (1, 2, 3, 4), parameters, recipe.dtype)) == {expected}


@pytest.mark.parametrize(
    ("name", "arguments", "dtype", "field"),
    [
        *(("exponential", [bad], None, "scale") for bad in (0, -1, math.inf, math.nan, "1", 1e38, 1e-46)),
        ("exponential", [], "int32", "dtype"),
        ("gumbel", [math.nan], None, "loc"),
        ("gumbel", [70_000], "float16", "loc"),
        ("gumbel", [0, -1], None, "scale"),
        ("laplace", [65_000, 30], "float16", "scale"),
        *(("gamma", [bad], None, "alpha") for bad in (0, -1, 1.1e15, math.inf)),
        ("gamma", [1e5], "float16", "alpha"),
        ("gamma", [1e9, 1e30], None, "scale"),
        ("gamma", [1, 0], None, "scale"),
        ("beta", [0, 1], None, "alpha"),
        ("beta", [1, math.nan], None, "beta"),
        ("beta", [1, 1], "uint8", "dtype"),
        *(("poisson", [bad], None, "rate") for bad in (-1e-9, 1.1e15, math.nan)),
        ("poisson", [100], "int8", "dtype"),
        ("poisson", [2**31 - 9], "int32", "dtype"),
    ],
)
def test_a_bad_argument_is_named(either, name, arguments, dtype, field):
    with pytest.raises(InvalidArgument) as raised:
        getattr(either, name)(3, *arguments, dtype=dtype)
    assert raised.value.field == field


def test_poisson_has_no_float_dtype(either):
    with pytest.raises(Unsupported, match="int64"):
        either.poisson(3, 1, dtype="float32")
