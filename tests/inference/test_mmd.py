from itertools import combinations

import numpy as np
import pytest
import textbook
from scipy.stats import kstest
from threadpoolctl import threadpool_limits

from mercer import Energy, Gaussian, Laplace, Linear, Polynomial, mmd2, mmd_test

OPTIONS = [{}, {"bins": None}, {"bins": 16}, {"null": "spectral"}]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("sizes", [(7, 4), (333, 1001), (5, 2000)])
def test_the_statistic_is_mmd2(engine, options, sizes, rng):
    x, y = rng.normal(size=(sizes[0], 3)), rng.normal(0.2, size=(sizes[1], 3))
    result = mmd_test(x, y, n_resamples=19, rng=0, **options)
    assert result.statistic == pytest.approx(mmd2(x, y), rel=1e-8)
    assert result.kernel == Gaussian().resolve(x, y)
    assert result.null_distribution.shape == (19,)


def test_the_null_distribution_is_that_of_all_relabellings(rng):
    rows, kernel = rng.normal(size=7), Gaussian(1)
    every = [
        textbook.mmd2(kernel, rows[list(chosen)], np.delete(rows, chosen))
        for chosen in combinations(range(7), 3)
    ]
    result = mmd_test(rows[:3], rows[3:], kernel=kernel, n_resamples=35_000, rng=0)
    counts = np.isclose(result.null_distribution[:, None], every).sum(axis=0)
    assert counts.sum() == 35_000
    assert 880 < counts.min() <= counts.max() < 1120


@pytest.mark.parametrize("kernel", [Gaussian(), Energy(), Laplace()])
def test_bins_and_rows_give_the_same_null_distribution(engine, kernel, rng):
    x, y = rng.normal(size=(2, 3100 if engine == "numpy" else 700))
    if isinstance(kernel, Gaussian):
        x, y = x[:700], y[:700]
    nulls = [mmd_test(x, y, kernel=kernel, bins=b, rng=0).null_distribution for b in ("auto", None)]
    assert kstest(*nulls).statistic < 0.08


@pytest.mark.parametrize(
    ("draw", "sizes", "options"),
    [
        pytest.param(lambda rng, n: rng.poisson(0.3, (n, 2)), (20, 30), {}, id="ties"),
        pytest.param(
            lambda rng, n: np.sort(rng.normal(size=n)), (80, 80), {"bins": 16}, id="sorted"
        ),
        pytest.param(lambda rng, n: rng.normal(size=n), (3, 100), {}, id="lopsided"),
        pytest.param(lambda rng, n: rng.normal(size=n), (47, 71), {"bins": 12}, id="left over"),
    ],
)
def test_the_level_holds(draw, sizes, options, rng):
    samples = ([draw(rng, size) for size in sizes] for _ in range(1000))
    pvalues = [mmd_test(*pair, n_resamples=39, rng=rng, **options).pvalue for pair in samples]
    assert (
        0.02 < np.mean(np.array(pvalues) <= 0.05) <= 0.05 + textbook.within_two_errors(0.05, 1000)
    )


def test_the_spectral_null_agrees_with_permutations(rng):
    x, y = rng.normal(size=(200, 5)), rng.normal(size=(300, 5))
    nulls = [
        mmd_test(x, y, null=null, bins=None, n_resamples=9999, rng=0).null_distribution
        for null in ("spectral", "permutation")
    ]
    assert np.mean(nulls[1] > np.quantile(nulls[0], 0.95)) == pytest.approx(0.05, abs=0.01)


def test_the_hoeffding_pvalue_is_the_proven_bound(rng):
    x, y, kernel = rng.normal(size=301), rng.normal(2, size=400), 2 * Gaussian(1)
    result = mmd_test(x, y, kernel=kernel, null="hoeffding")
    assert result.pvalue == pytest.approx(np.exp(-150 * mmd2(x, y, kernel=kernel) ** 2 / 32))
    assert mmd_test(x, x, null="hoeffding").pvalue == 1
    with pytest.raises(ValueError, match="unbounded"):
        mmd_test(x, y, kernel=Energy(), null="hoeffding")


def test_rare_ones_are_found_and_a_constant_column_changes_nothing(rng):
    x, y = rng.random((2, 200, 1)) < [[[0.05]], [[0.3]]]
    plain = mmd_test(x, y, rng=0)
    padded = mmd_test(*(np.insert(rows * 1, 0, 5, axis=1) for rows in (x, y)), rng=0)
    assert plain.pvalue == padded.pvalue == 0.001
    assert padded.statistic == pytest.approx(plain.statistic)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kernel", [Gaussian(), Energy(), Linear(), Polynomial()])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_rows_give_no_evidence(options, kernel, dtype):
    x, y = np.full((500, 3), 0.7, dtype), np.full((601, 3), 0.7, dtype)
    result = mmd_test(x, y, kernel=kernel, n_resamples=99, rng=0, **options)
    assert result.statistic == pytest.approx(0, abs=1e-12)
    assert result.pvalue == 1


@pytest.mark.parametrize("rows", [40, 900])
def test_the_unit_does_not_matter(rows, rng):
    x, y = rng.normal(size=(2, rows, 3))
    assert len({mmd_test(x * unit, y * unit, rng=0).pvalue for unit in (1e-6, 1, 1e6)}) == 1


def test_the_pvalue_is_never_zero(rng):
    assert mmd_test(rng.normal(size=50), rng.normal(10, size=50), n_resamples=99).pvalue == 0.01


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize("row", range(8))
def test_ties_count_against_rejection(row, dtype):
    rows = np.ones((8, 3), dtype)
    rows[row, 1] = 9
    assert mmd_test(rows[:4], rows[4:], rng=0).pvalue == 1


def test_five_rows_against_very_many(rng):
    x, y = rng.normal(3, size=5), rng.normal(size=50_000)
    result = mmd_test(x, y, kernel=Laplace(1), rng=0)
    assert result.statistic == pytest.approx(mmd2(x, y, kernel=Laplace(1)))
    assert result.pvalue == 0.001


def test_a_seed_repeats_on_any_number_of_threads_and_leaves_global_state(rng):
    x, y = rng.normal(size=(2, 1500, 4)).astype(np.float32)
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first = mmd_test(x, y, rng=7)
    with threadpool_limits(1):
        second = mmd_test(x, y, rng=7)
    np.testing.assert_array_equal(first.null_distribution, second.null_distribution)
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize(
    "options",
    [{"null": "gamma"}, {"n_resamples": 0}, {"n_resamples": 1e3}, {"bins": 1}, {"bins": "x"}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        mmd_test([1, 2], [3, 4], **options)
