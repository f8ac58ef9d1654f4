import numpy as np
import pandas as pd
import polars as pl
import pytest
from textbook import within_two_errors

from benchmarks.simulations.independence_problems import NULLS
from mercer import independence_test


@pytest.fixture(params=["units", "bins"])
def route(request, monkeypatch):
    if request.param == "bins":
        monkeypatch.setattr("mercer.inference.independence.statistics.MOST_SINGLY", 0)


@pytest.fixture
def set_threads(monkeypatch):
    return lambda count: monkeypatch.setattr("mercer.runtime.threads.thread_count", lambda: count)


@pytest.mark.parametrize("null", NULLS)
def test_level_holds(null, route, rng):
    draws = (NULLS[null](rng, 61) for _ in range(50))
    tests = [independence_test(x, y, n_resamples=19, rng=rng, **more) for x, y, more in draws]
    assert np.mean([test.pvalue <= 0.2 for test in tests]) <= 0.2 + within_two_errors(0.2, 50)


@pytest.mark.parametrize("n", [60, 601, 25_000])
def test_overwhelming_evidence_gives_the_smallest_p_and_a_full_effect(n, rng):
    x = np.sort(rng.normal(size=n))
    result = independence_test(x, np.exp(x), rng=0)
    assert result.pvalue == 0.001
    assert 0.95 < result.effect_size <= 1


@pytest.mark.parametrize("correlation", [0, 0.3, 0.8])
def test_the_effect_of_normal_variables_is_their_correlation(correlation, rng):
    x, noise = rng.normal(size=(2, 4000))
    result = independence_test(x, correlation * x + (1 - correlation**2) ** 0.5 * noise, rng=0)
    assert result.effect_size == pytest.approx(correlation, abs=0.05)


@pytest.mark.parametrize("n", [200, 700])
def test_one_column_among_many_is_found_and_named(n, rng):
    x, y = rng.normal(size=(n, 60)), rng.normal(size=(n, 8))
    y[:, 3] += 0.6 * x[:, 17] ** 2
    result = independence_test(x, y, n_resamples=199, rng=0)
    assert (result.pvalue, result.view) == (0.005, "column '17' of x and column '3' of y")


def test_a_dependence_that_no_single_column_shows_is_found(rng):
    x = rng.normal(size=(300, 2))
    y = np.sign(x.prod(axis=1)) + rng.normal(size=300)
    assert independence_test(x, y, n_resamples=199, rng=0).pvalue == 0.005


def test_units_of_one_column_change_nothing(route, rng):
    x, y = rng.normal(size=(2, 80, 2))
    expected = independence_test(x, y, rng=0).pvalue
    assert independence_test(x, y * [1e6, 1e-6], rng=0).pvalue == expected


def test_threads_change_nothing(set_threads, rng):
    x, y = rng.normal(size=(2, 9000))
    results = []
    for threads in 1, 2:
        set_threads(threads)
        results.append(independence_test(x, y, rng=0).null_distribution)
    np.testing.assert_array_equal(*results)


def test_a_constant_gives_p_of_one(rng):
    y, strata = rng.normal(size=40), np.arange(40) % 4
    for result in independence_test(np.ones(40), y), independence_test(strata, y, strata=strata):
        assert (result.pvalue, result.effect_size, result.view) == (1, 0, None)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_labels_in_any_container_are_a_category(container, rng):
    codes = rng.integers(3, size=90)
    labels = container([["low", "high", "middle"][code] for code in codes])
    assert independence_test(labels, codes + rng.normal(size=90), rng=0).pvalue == 0.001


def test_a_category_of_many_levels_is_seen_whole(rng):
    codes = rng.integers(60, size=600)
    y = 0.6 * rng.normal(size=60)[codes] + rng.normal(size=600)
    assert independence_test([f"level {code}" for code in codes], y, rng=0).pvalue == 0.001


def test_a_blank_is_a_value(rng):
    y = rng.normal(size=120)
    x = pd.DataFrame({"colour": rng.choice(list("abc"), 120), "size": rng.normal(size=120)})
    x.loc[y > 0.5, "size"] = None
    assert independence_test(x, y, rng=0).pvalue == 0.001


@pytest.mark.parametrize("size", [2, 7, 100])
def test_strata_remove_what_they_explain_and_keep_the_rest(size, route, rng):
    strata = np.arange(700) // size
    x, y = 100 * strata + rng.normal(size=(2, 700))
    assert independence_test(x, y, strata=strata, n_resamples=99, rng=0).pvalue > 0.05
    assert independence_test(x, y + 0.4 * x, strata=strata, n_resamples=99, rng=0).pvalue == 0.01


def test_groups_keep_a_true_dependence(route, rng):
    groups, unequal = np.arange(200) % 40, rng.integers(40, size=200)
    levels, noise = rng.normal(size=40), rng.normal(size=200)
    for labels, y in (groups, levels[groups] + noise[::-1]), (unequal, levels[unequal]):
        assert independence_test(levels[labels] + noise, y, groups=labels, rng=0).pvalue == 0.001


def test_groups_and_strata_may_name_a_column_of_either_side(rng):
    schools, (a, b) = np.arange(120) // 4, rng.normal(size=(2, 120))
    x, y = pd.DataFrame({"a": a, "School": schools}), pl.DataFrame({"b": b, "town": schools % 3})
    named = independence_test(x, y, groups="school", strata="town", rng=0)
    given = independence_test(a, b, groups=schools, strata=schools % 3, rng=0)
    assert named.pvalue == given.pvalue


def test_a_timestamp_is_tested_unless_it_is_the_key_of_both_sides(rng):
    days, (a, b) = pd.date_range("2020", periods=120), rng.normal(size=(2, 120))
    x = pd.DataFrame({"day": days, "a": a, "id": [f"row {row}" for row in range(120)]})
    trend = independence_test(x, np.arange(120) / 40 + b, rng=0)
    assert (trend.pvalue, trend.view, trend.left_out) == (0.001, "column 'day' of x and y", ("id",))
    keyed = independence_test(x, pd.DataFrame({"day": days, "b": b}), rng=0)
    assert keyed.pvalue == independence_test(a, b, rng=0).pvalue
    assert keyed.left_out == ("day", "id")


def test_three_groups_cannot_give_less_than_a_sixth(rng):
    groups = np.arange(900) % 3
    x = groups + rng.normal(size=900)
    assert independence_test(x, x, groups=groups, rng=0).pvalue == pytest.approx(1 / 6, abs=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [0, 0, 0, 0, 1, 1]}, "from 2 to 4 rows"),
        ({"groups": [0] * 6}, "cannot be exchanged"),
        ({"strata": range(6)}, "cannot be exchanged"),
        ({"groups": [0, 0, 1, 1, 2, 2], "strata": [0, 1] * 3}, "several strata"),
        ({"strata": "town"}, "strata names 'town', which is a column of neither"),
        ({"strata": [0, 1]}, "strata needs one label for each"),
        ({"strata": [0, 1, 0, 1, None, 1]}, "strata has no label for row 4"),
    ],
)
def test_labels_that_allow_no_test_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        independence_test(range(6), range(6), **options)


@pytest.mark.parametrize(
    ("y", "message"),
    [(range(7), "x has 6, y has 7"), ([1], "at least 4"), ([0, 1, np.nan, 3, 4, 5], "row 2")],
)
def test_bad_rows_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        independence_test(range(6), y)


def test_a_dict_of_columns_is_read_as_its_table_is(rng):
    days = pd.date_range("2024-01-01", periods=40)
    x = {"school": np.arange(40) // 4, "day": days, "mark": rng.normal(size=40)}
    y = rng.normal(size=40)
    got, want = (independence_test(one, y, strata="school", rng=0) for one in (x, pd.DataFrame(x)))
    assert (got.statistic, got.pvalue) == (want.statistic, want.pvalue)
