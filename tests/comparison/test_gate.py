from dataclasses import replace

import numpy as np
import pytest

import mercer


def compared(a, b, **options):
    return mercer.compare(a, b, **{"n_resamples": 199, "rng": 0} | options)


@pytest.mark.parametrize("columns", [1, 5])
@pytest.mark.parametrize("rows", [2, 3, 4, 5, 6, 8, 12])
def test_a_few_rows_far_away_never_pass(rows, columns, rng):
    a, b = rng.normal(size=(2000, columns)), rng.normal(1000, size=(rows, columns))
    for result in compared(a, b), compared(b, a):
        gate = result.gate(max_auc=0.6)
        assert gate.status == ("failed" if rows >= 4 else "not judged")
        assert not gate
        assert len(gate.reasons) == 1


def test_few_rows_of_the_same_kind_fail_at_most_as_often_as_alpha(rng):
    draws = (compared(rng.normal(size=(100, 2)), rng.normal(size=(6, 2))) for _ in range(100))
    statuses = [result.gate(max_auc=0.6).status for result in draws]
    assert statuses.count("passed") >= 90


def test_a_small_difference_passes_one_check_and_fails_the_other(rng):
    result = compared(rng.normal(size=3000), rng.normal(0.2, size=3000))
    assert result.gate(max_auc=0.6).passed
    assert result.gate(max_auc=0.6).reasons == ()
    gate = result.gate(max_auc=0.6, fail_on_difference=True)
    assert gate.checks == {"columns": "passed", "fail_on_difference": "failed", "max_auc": "passed"}
    assert not replace(result, auc=np.nan).gate(max_auc=0.6)


@pytest.mark.parametrize("limit", [{"max_auc": 0.6}, {"fail_on_difference": True}])
def test_a_test_that_could_not_have_rejected_is_not_judged(limit, rng):
    a, b = rng.normal(size=400), rng.normal(1, size=400)
    four_groups = [np.arange(400) % 4, np.arange(400) % 4 + 4]
    for options in {"alpha": 0.001}, {"groups": four_groups, "alpha": 0.01}:
        gate = compared(a, b, **options).gate(**limit)
        assert gate.status == "not judged"
        assert "too little data" in gate.reasons[0]


@pytest.mark.parametrize("limit", [None, 0.4, 1, np.nan])
def test_a_limit_that_nothing_could_meet_or_break_is_refused(limit, rng):
    with pytest.raises(ValueError, match="max_auc"):
        compared(*rng.normal(size=(2, 20))).gate(max_auc=limit)
