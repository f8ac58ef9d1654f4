from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

import mercer
from mercer.comparison.uncertainty import auc_with_interval, t_quantile


def by_rows(x, y):
    return auc_with_interval(x, y, np.arange(len(x)), len(x) + np.arange(len(y)))


def auc(a, b, **options):
    return mercer.compare(a, b, n_resamples=1, rng=0, **options)


scores = st.lists(st.integers(0, 6), min_size=2, max_size=30).map(np.array)


@given(scores, scores)
def test_the_auc_is_scikit_learns_and_lies_inside_its_interval(x, y):
    value, (low, high) = by_rows(x, y)
    assert value == pytest.approx(roc_auc_score([1] * len(x) + [0] * len(y), np.r_[x, y]))
    assert 0 <= low <= value <= high <= 1
    assert low < high


def test_the_width_is_the_jackknifes_when_groups_lie_on_both_sides(rng):
    in_x, in_y = rng.integers(0, 150, 900), rng.integers(50, 200, 700)
    effects = rng.normal(size=200)
    x, y = (np.round(effects[groups] + rng.normal(size=len(groups)), 1) for groups in (in_x, in_y))
    without = [
        stats.mannwhitneyu(a := x[in_x != g], b := y[in_y != g]).statistic / len(a) / len(b)
        for g in range(200)
    ]
    _, (low, high) = auc_with_interval(x, y, in_x, in_y)
    assert (high - low) / 2 == pytest.approx(1.97 * np.sqrt(199 * np.var(without)), rel=0.03)


@pytest.mark.parametrize(("n", "m", "shift"), [(25, 25, 0), (6, 200, 0), (10, 10, 2), (50, 50, 3)])
def test_the_interval_covers_for_small_lopsided_and_well_separated_samples(rng, n, m, shift):
    draws = [by_rows(rng.normal(shift, 1, n), rng.normal(size=m))[1] for _ in range(500)]
    truth = NormalDist().cdf(shift / 2**0.5)
    assert 0.93 <= np.mean([low <= truth <= high for low, high in draws]) < 1


def test_the_interval_covers_with_groups(rng):
    covered = 0
    for _ in range(500):
        groups = np.repeat(np.arange(20), rng.integers(5, 36, 20))
        values, in_x = rng.normal(size=20)[groups] + rng.normal(size=len(groups)), groups < 10
        low, high = auc_with_interval(values[in_x], values[~in_x], groups[in_x], groups[~in_x])[1]
        covered += low <= 0.5 <= high
    assert 0.93 <= covered / 500 <= 0.98


def test_full_separation_leaves_the_doubt_that_the_number_of_groups_calls_for():
    x, y, groups = np.ones(1000), np.zeros(1000), np.arange(1000) // 200
    assert by_rows(x, y)[1].low == pytest.approx(0.996, abs=0.001)
    value, (low, high) = auc_with_interval(x, y, groups, groups + 5)
    assert value == high == 1
    assert 0.4 < low < 0.6


@pytest.mark.parametrize("distance", [0.3, 1.5])
def test_the_witness_comes_near_the_best_auc_on_a_gaussian_shift(rng, distance):
    a, b = rng.normal(size=(2, 5000, 10))
    mixing = rng.normal(size=(10, 10))
    best = NormalDist().cdf(distance / 2**0.5)
    assert auc(a @ mixing, (b + distance / 10**0.5) @ mixing).auc == pytest.approx(best, abs=0.03)


def test_the_witness_finds_one_wider_column_among_many(rng):
    a, b = rng.normal(size=(2, 1000, 60))
    b[:, 7] *= 2
    assert auc(a, b).auc == pytest.approx(2 / np.pi * np.arctan(2), abs=0.04)


def test_copies_are_not_scored_by_a_witness_that_has_seen_them(rng):
    a, b = rng.normal(size=(2, 100, 30))
    for result in auc(a, a), auc(a.repeat(4, axis=0), b.repeat(4, axis=0)):
        assert result.auc_interval.low <= 0.5 <= result.auc_interval.high


def test_rows_that_are_equal_for_want_of_values_are_not_taken_for_copies(rng):
    result = auc(rng.random(2000) < 0.2, rng.random(2000) < 0.6)
    assert 0.65 < result.auc_interval.low < 0.7 < result.auc_interval.high < 0.75


def test_whole_groups_are_held_out(rng):
    groups = np.arange(600) // 20
    a, b = rng.normal(size=(2, 30, 10))[:, groups] + rng.normal(0, 0.1, (2, 600, 10))
    assert auc(a, b, independent=True).auc > 0.9
    assert auc(a, b, groups=(groups, groups + 30)).auc_interval.low < 0.5


@pytest.mark.parametrize("freedom", [2, 5, 30])
def test_students_quantile_is_scipys(freedom):
    assert t_quantile(0.975, freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=0.01)
