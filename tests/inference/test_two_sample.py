import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import binom
from threadpoolctl import threadpool_limits

from mercer import two_sample_test


def schools(rng):
    labels = np.repeat(np.arange(12), rng.integers(2, 9, 12))
    rows, first = rng.normal(size=12)[labels] + 0.3 * rng.normal(size=len(labels)), labels % 2 == 0
    return rows[first], rows[~first], (labels[first], labels[~first])


def pairs(rng):
    people = 3 * rng.normal(size=(15, 2))
    return *(people + rng.normal(size=(2, 15, 2))), (np.arange(15), np.arange(15))


NULLS = {
    "few rows": lambda rng: (*rng.normal(size=(2, 4, 2)), None),
    "ties": lambda rng: (*rng.poisson(0.4, (2, 30, 2)), None),
    "sorted": lambda rng: (*np.sort(rng.integers(8, size=(2, 700))), None),
    "lopsided": lambda rng: (rng.integers(3, size=(5, 2)), rng.integers(3, size=(900, 2)), None),
    "groups": schools,
    "pairs": pairs,
}


@pytest.mark.parametrize("null", NULLS)
def test_level_holds(null, rng):
    draws = (NULLS[null](rng) for _ in range(150))
    results = [
        two_sample_test(x, y, groups=groups, n_resamples=39, rng=rng) for x, y, groups in draws
    ]
    pvalues = np.array([result.pvalue for result in results])
    for level in 0.05, 0.25:
        assert np.count_nonzero(pvalues <= level) <= binom.isf(0.002, 150, level)
    assert pvalues.mean() < 0.62


@pytest.mark.parametrize("rows", [10, 50, 3000])
@pytest.mark.parametrize("n_resamples", [19, 99, 9999])
def test_overwhelming_evidence_gives_the_smallest_pvalue(rows, n_resamples, rng):
    x, y = rng.normal(size=(2, rows))
    result = two_sample_test(x, y + 10, n_resamples=n_resamples, rng=rng)
    assert result.pvalue == result.smallest_pvalue == 1 / (n_resamples + 1)
    assert result.statistic > result.null_distribution.max()


def test_few_rows_or_groups_limit_the_smallest_pvalue(rng):
    result = two_sample_test([1, 2, 3], [11, 12, 13], rng=0)
    assert result.pvalue == result.smallest_pvalue == 1 / 10
    x, ids = rng.normal(size=50), np.arange(50) // 10
    assert two_sample_test(x, x + 9, groups=(ids, ids), rng=0).smallest_pvalue == 1 / 16
    assert two_sample_test(x, x + 9, groups=(ids, ids + 5), rng=0).smallest_pvalue == 1 / 126


def test_equal_rows_give_no_evidence():
    result = two_sample_test(np.full((300, 2), 0.1), np.full((4001, 2), 0.1), rng=0)
    assert (result.statistic, result.pvalue, result.view) == (0, 1, None)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("row", range(8))
def test_splits_that_tie_count_against_rejection(row, dtype):
    rows = np.ones((8, 3), dtype)
    rows[row, 1] = 9
    assert two_sample_test(rows[:4], rows[4:], rng=row).pvalue == 1


def test_a_sample_paired_with_itself_gives_no_evidence(rng):
    x, ids = rng.normal(size=(2000, 3)), np.arange(2000)
    assert two_sample_test(x, x[::-1], groups=(ids, ids[::-1]), rng=0).pvalue == 1


@pytest.mark.parametrize(
    ("unit", "offset"), [(1e-6, 0), (1e6, 0), (1.8, 32), (1e-120, 0), (1, 1e7)]
)
def test_pvalue_ignores_a_columns_unit_and_offset(unit, offset, rng):
    rows = np.dstack([rng.normal(size=(2, 200, 2)), rng.poisson(2, (2, 200))])
    expected = two_sample_test(*rows, rng=0).pvalue
    for column in 0, 2:
        changed = rows.copy()
        changed[:, :, column] = changed[:, :, column] * unit + offset
        assert two_sample_test(*changed, rng=0).pvalue == expected


def test_pvalue_ignores_the_names_of_levels_and_a_constant_column(rng):
    codes, size = rng.integers(30, size=(2, 200)), rng.normal(size=(2, 200))

    def pvalue(levels, **more):
        tables = [
            pd.DataFrame({"kind": levels[c], "size": s, **more})
            for c, s in zip(codes, size, strict=True)
        ]
        return two_sample_test(*tables, rng=0).pvalue

    levels = np.array([f"kind {chr(97 + i % 26)}{i}" for i in range(30)])
    assert pvalue(levels) == pvalue(rng.permutation(levels)) == pvalue(levels, same=1.0)


def test_result_ignores_threads_and_batches(rng, monkeypatch):
    x, y = rng.normal(size=(2, 3000, 3))
    expected = two_sample_test(x, y, rng=0)
    monkeypatch.setattr("mercer.runtime.threads.BATCH_ROWS", 700)
    batched = two_sample_test(x, y, rng=0)
    with threadpool_limits(1):
        assert two_sample_test(x, y, rng=0).statistic == batched.statistic
    assert batched.pvalue == expected.pvalue


@pytest.mark.parametrize(
    ("change", "view"),
    [
        (lambda y: y[:, 3] + 0.5, "column '3'"),
        (lambda y: y[:, 3] * 1.6, "column '3'"),
        (lambda y: np.round(y[:, 3]), "column '3'"),
        (lambda y: 0.8 * y[:, 3] + 0.6 * y[:, 5], "the dependence between '3' and '5'"),
    ],
)
def test_a_change_in_one_place_is_found_and_named(change, view, rng):
    x, y = rng.normal(size=(2, 500, 20))
    y[:, 3] = change(y)
    result = two_sample_test(x, y, rng=0)
    assert (result.pvalue, result.view) == (0.001, view)


def test_a_change_inside_clusters_is_found_at_a_narrow_bandwidth(rng):
    cluster, (x, y) = rng.integers(4, size=(2, 600, 2)), rng.normal(size=(2, 600, 2))
    y[:, 1] = 0.6 * y[:, 1] + 0.8 * y[:, 0] * (-1) ** cluster[1].sum(1)
    result = two_sample_test(30 * cluster[0] + x, 30 * cluster[1] + y, rng=0)
    assert result.pvalue == 0.001
    assert result.view.startswith("whole rows at bandwidth 0.0")


def test_rare_events_blanks_and_far_outliers_are_found(rng):
    flags = [rng.random(200) < share for share in (0.05, 0.3)]
    full = pd.DataFrame({"a": rng.normal(size=400)})
    blanked = pd.DataFrame({"a": np.where(rng.random(400) < 0.1, np.nan, rng.normal(size=400))})
    heavy = rng.standard_t(3, (2, 500, 5))
    heavy[1, :20] *= 30
    for x, y in flags, (full, blanked), heavy:
        assert two_sample_test(x, y, rng=0).pvalue <= 0.005


@pytest.mark.parametrize(("place", "spread"), [([20], 1), ([5], 0.1), ([0], 0), ([0, 10], 1)])
def test_one_row_in_a_thousand_in_a_new_place_is_found(place, spread, rng):
    x, y = rng.normal(size=(2, 100_000, len(place))) + 10 * rng.integers(2, size=(2, 100_000, 1))
    y[-100:] = place + spread * rng.normal(size=(100, len(place)))
    assert two_sample_test(x, y, rng=0).pvalue == 0.001


def test_five_rows_against_many_can_reach_the_smallest_pvalue(rng):
    few, many = rng.normal(size=(5, 2)) + 4, rng.normal(size=(50_000, 2))
    assert (
        two_sample_test(few, many, rng=0).pvalue
        == two_sample_test(many, few, rng=0).pvalue
        == 0.001
    )


def test_pairing_finds_a_shift_that_unpaired_rows_hide(rng):
    before, ids = rng.normal(size=100_000), np.arange(100_000)
    after = before + 0.05 * rng.normal(size=100_000) + 0.0015
    assert two_sample_test(before, after, groups=(ids, ids), rng=0).pvalue == 0.001
    assert two_sample_test(before, after, rng=0).pvalue > 0.5


def test_result_lists_the_columns_that_it_left_out(rng):
    x, y = (
        pd.DataFrame({"id": np.arange(50) + start, "a": rng.normal(size=50)}) for start in (0, 50)
    )
    assert two_sample_test(x.assign(extra=x.a), y, rng=0).left_out == ("id", "extra")


@given(
    arrays(
        float, st.tuples(st.integers(4, 12), st.integers(1, 3)), elements=st.floats(-1e150, 1e150)
    )
)
def test_any_finite_rows_give_a_pvalue(rows):
    result = two_sample_test(rows[:2], rows[2:], n_resamples=19, rng=0)
    assert result.smallest_pvalue <= result.pvalue <= 1
    assert np.isfinite([result.statistic, *result.null_distribution]).all()


def test_memory_stays_flat_when_rows_grow(rng, monkeypatch):
    monkeypatch.setattr("mercer.resampling.designs.LARGEST_TABLE", 0)
    peaks = []
    for rows in 70_000, 420_000:
        x, y = rng.normal(size=(2, rows, 2))
        with threadpool_limits(1):
            tracemalloc.start()
            two_sample_test(x, y, n_resamples=99, rng=0)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_needs_neither_a_compiler_nor_scipy():
    code = (
        "import sys, numpy, mercer; mercer.two_sample_test(*numpy.arange(6e4).reshape(2, -1, 3));"
        "assert not {'numba', 'scipy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1.0], {}, "x has 1 row.*at least 2"),
        ([1.0, np.nan], {}, "x has a missing value.*row 1"),
        ([1.0, 2.0], {"n_resamples": 0}, "n_resamples must be at least 1"),
        ([1.0, 2.0], {"groups": ([0, 0], [1, 1])}, "groups"),
    ],
)
def test_bad_input_is_refused(x, options, message):
    with pytest.raises(ValueError, match=message):
        two_sample_test(x, [3.0, 4.0], **options)


def test_plot_marks_the_statistic(rng):
    result = two_sample_test(*rng.normal(size=(2, 30)), rng=0)
    assert result.plot().lines[0].get_xdata()[0] == result.statistic
