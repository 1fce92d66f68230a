"""Normal values against SciPy and mpmath, in the bulk and in the tails."""

import mpmath
import numpy as np
import pytest
from scipy import special, stats

from tensorgen import DType, InvalidArgument, Normal
from tensorgen.values.dtypes import FLOATS
from tensorgen_server.operations.normal import reference
from tests.support import specification
from tests.support.plans import plan_of


def from_bits(monkeypatch, bits, recipe):
    """What the reference makes of chosen bits, which reach further into the tails than any sample."""
    bits = np.array(bits, np.uint64)
    for source in ("words", "double_words"):
        monkeypatch.setattr(reference, source, lambda *_: [bits])
    key, bell, _ = plan_of(recipe)
    return reference.elements(bits, key, bell, recipe.dtype)


def test_float32_is_the_quantile_of_its_word_out_to_six_sigma(monkeypatch):
    rests = (
        np.unique(np.concatenate([np.geomspace(1, 2**31, 50_000), np.linspace(1, 2**31, 50_000)]).astype(np.int64)) - 1
    )
    got = from_bits(monkeypatch, 2**31 - 1 - rests, Normal(1))
    np.testing.assert_allclose(got, -special.ndtri((rests + 0.5) / 2**32), rtol=5e-7)
    assert got.max() > 6.3
    np.testing.assert_array_equal(from_bits(monkeypatch, 2**31 + rests, Normal(1)), -got)


def test_float64_is_the_quantile_of_its_words_out_to_nine_sigma(monkeypatch):
    bits = np.concatenate([[0], np.geomspace(1, 2**62, 50_000), np.linspace(1, 2**63, 50_000)]).astype(np.uint64)
    got = from_bits(monkeypatch, bits, Normal(1, dtype="float64"))
    np.testing.assert_allclose(got, special.ndtri((bits + 0.5) / 2.0**64), rtol=2e-15, atol=4e-16)
    np.testing.assert_allclose(from_bits(monkeypatch, ~bits, Normal(1, dtype="float64")), -got, rtol=2e-15, atol=4e-16)
    assert got.min() < -9.1


@pytest.mark.parametrize("low", [-7.99, -2, -1e-200, 0, 0.3, 1.5, 5, 7.99, 8.01])
@pytest.mark.parametrize("width", [1e-15, 0.1, 4, 30])
def test_the_shares_are_the_exact_ones_rounded_once(low, width):
    high = max(low + width, np.nextafter(low, 99))
    _, bell, _ = plan_of(Normal(1, low=low, high=high, dtype="float64"))
    with mpmath.workdps(400):
        below, above = mpmath.ncdf(low), mpmath.ncdf(-high)
        inside = 1 - below - above
        expected = [float(share) for share in (below, inside, above, 2 * below - 1)]
    assert [bell.below, bell.below_width, bell.above, bell.centre] == expected


@pytest.mark.parametrize("low", [3, 9, 15, 22, 30, 44, 60, 90, 120, 180, 250])
def test_a_far_tail_is_accurate(monkeypatch, low):
    bits = [0, 2**60, 2**63, 2**64 - 2**50, 2**64 - 2**20, 2**64 - 1]
    with mpmath.workdps(50):
        for word, z in zip(bits, from_bits(monkeypatch, bits, Normal(1, low=low, dtype="float64")), strict=True):
            share = mpmath.log(mpmath.ncdf(-low) * (2**64 - word - mpmath.mpf(0.5)) / 2**64)
            assert z == pytest.approx(
                mpmath.findroot(lambda x, share=share: mpmath.log(mpmath.ncdf(-x)) - share, z), rel=2e-15
            )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_sample_is_normal_in_the_bulk_and_the_tails(local, dtype):
    z = local.normal(3 * 10**7, 5, 0.5, seed=1, dtype=dtype) * 2 - 10
    assert stats.kstest(z[: 10**6], "norm").pvalue > 1e-4
    edges = np.array([-np.inf, -4.75, -4.5, -4.25, -4, -3.75, -3.5, -3, 3, 3.5, 3.75, 4, 4.25, 4.5, 4.75, np.inf])
    assert stats.chisquare(np.histogram(z, edges)[0], np.diff(stats.norm.cdf(edges)) * z.size).pvalue > 1e-4
    assert stats.pearsonr(z[0 : 10**6 : 2], z[1 : 10**6 : 2]).pvalue > 1e-4


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_values_are_float32s_rounded(client, dtype):
    singles = client.normal(10**6, seed=2)
    np.testing.assert_array_equal(
        client.normal(10**6, seed=2, dtype=dtype), singles.astype(specification.numpy_dtype(dtype))
    )


@pytest.mark.parametrize(("low", "high"), [(-2, 2), (0, np.inf), (-np.inf, -6), (8, 8.5), (40, np.inf), (-1e-9, 2e-9)])
def test_truncation_follows_the_truncated_law(either, low, high):
    got = either.normal(200_000, 0, 3, low=3 * low, high=3 * high, seed=3, dtype="float64")
    assert stats.kstest(got / 3, stats.truncnorm(low, high).cdf).pvalue > 1e-4


@pytest.mark.parametrize("dtype", FLOATS)
def test_bounds_are_absolute_and_hold_after_rounding(client, dtype):
    got = client.normal(10**6, 1, 0.02, low=0.9701, high=1.0301, seed=4, dtype=dtype).astype(np.float64)
    assert 0.9701 <= got.min() < 0.975
    assert 1.023 < got.max() <= 1.0301


def test_degenerate_cases(either):
    assert either.normal(3, 2.5, 0).tolist() == either.normal(3, low=2.5, high=2.5).tolist() == [2.5] * 3
    assert either.normal(3, 2.5, 0, low=0).tolist() == [2.5] * 3
    assert Normal(3, low=-np.inf, high=np.inf, seed=1) == Normal(3, seed=1)


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"std": -1}, "std"),
        ({"mean": np.nan}, "mean"),
        ({"std": 2e4, "dtype": "float16"}, "std"),
        ({"low": 2, "high": 1}, "high"),
        ({"low": 1 + 1e-9, "high": 1 + 2e-9}, "high"),
        ({"low": 251}, "low"),
        ({"low": np.inf}, "low"),
        ({"std": 0, "high": -1}, "high"),
        ({"dtype": DType.INT32}, "dtype"),
    ],
)
def test_what_has_no_right_answer_is_refused(either, arguments, field):
    with pytest.raises(InvalidArgument, match=f"^{field}=.*expected"):
        either.normal(3, **arguments)
