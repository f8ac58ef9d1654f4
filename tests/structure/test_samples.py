"""Two samples whose rows are not independent, with no option given."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mercer
from benchmarks.simulations import structure_problems as problems
from benchmarks.simulations.structure_problems import DEPENDENT, INDEPENDENT
from mercer.cli import main
from mercer.data.open import open_data
from mercer.structure.readings import find_structure

compare = partial(mercer.compare, n_resamples=199, rng=0)
two_sample = partial(mercer.two_sample_test, n_resamples=99, rng=0)


def pair(draw, rows, rng):
    return draw(rows, rng), draw(rows, rng)


def dated(a, b):
    hours = pd.date_range("2024-01-01", periods=len(a) + len(b), freq="h")
    return a.assign(at=hours[: len(a)]), b.assign(at=hours[len(a) :])


def kinds(result):
    return [one.kind for one in result.structure.groupings] if result.structure else []


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("AR(1), φ = 0.5", {"order"}),
        ("random walks", {"order"}),
        ("stochastic volatility", {"order"}),
        ("customers of 8 rows", {"identifier"}),
        ("a panel, person × year", {"identifier"}),
        ("loaded twice", {"copies"}),
        ("counts, loaded twice", {"copies"}),
        ("AR(0.9), loaded twice", {"order", "copies"}),
    ],
)
def test_the_level_holds_where_rows_alone_would_not(name, found, rng):
    results = [two_sample(*pair(DEPENDENT[name], 400, rng)) for _ in range(16)]
    assert all(found <= set(kinds(one)) for one in results)
    assert sum(one.pvalue <= 0.05 for one in results) <= 3
    assert sum(one.structure.pvalue_by_rows <= 0.05 for one in results) >= 5


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_get_the_same_answer(name, rng):
    a, b = pair(INDEPENDENT[name], 600, rng)
    b["x1"] += 0.2
    assert compare(a, b) == compare(a, b, independent=True)


def test_one_sorted_table_beside_one_that_is_not(rng):
    a, b = pair(problems.sorted_by_a_column, 600, rng)
    assert compare(a, b.sample(frac=1, random_state=0)).structure is None


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_a_period_that_was_split_at_random_needs_no_stretches(share, rng, tmp_path, capsys):
    table = problems.walk(2000, rng).assign(arm=rng.random(2000) < share)
    table.to_csv(tmp_path / "trial.csv", index=False)
    assert main(["compare", str(tmp_path / "trial.csv"), "--split-by", "arm", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["structure"] is None
    table["at"] = pd.date_range("2024-01-01", periods=2000, freq="h")
    a, b = (part.drop(columns="arm") for _, part in table.groupby("arm"))
    assert two_sample(a, b).structure is None


@pytest.mark.parametrize("name", ["flights", "panel"])
def test_random_halves_of_a_real_table_need_no_groups(name, rng):
    table = (
        pd.concat(problems.flights()[:4]) if name == "flights" else problems.real("plm", "Males")
    )
    halves = (rng.random(len(table)) < 0.5 for _ in range(4))
    assert not any(find_structure(open_data([table[one], table[~one]]))[1] for one in halves)


def test_customers_of_both_tables_may_still_stray_in_each(rng):
    a, b = (problems.customers(8, 480, rng) for _ in range(2))
    for one in a, b:
        one["customer_id"] = one["customer_id"].rank(method="dense")
    assert two_sample(a, b).structure.groupings[0].units == 60


def test_two_series_of_the_same_dates_are_paired_by_stretch(rng):
    hours, course = (
        pd.date_range("2024-01-01", periods=1500, freq="h"),
        problems.seasonal(200, 1500, rng),
    )
    series = pair(DEPENDENT["AR(1), φ = 0.5"], 1500, rng)
    a, b = ((one + course).assign(at=hours) for one in series)
    result = compare(a, b.assign(x0=b["x0"] + 0.7))
    assert result.changed[0].name == "x0"
    assert result.a.groups == result.b.groups == result.structure.groupings[0].units


def test_everything_follows_the_customers():
    a, b = pair(DEPENDENT["customers of 8 rows"], 480, np.random.default_rng(1))
    found, named = compare(a, b), compare(a, b, groups="customer_id")
    by_rows = compare(a, b, independent=True)
    assert (found.verdict, by_rows.verdict) == ("no difference found", "different")
    assert found.structure.pvalue_by_rows == by_rows.pvalue
    assert found.detectable_shift == pytest.approx(named.detectable_shift)
    assert found.auc_interval.low < 0.5 < by_rows.auc_interval.low
    assert found.gate(fail_on_difference=True, max_auc=0.55)
    line = "Rows of one customer_id are alike, so 120 customers were compared, not 960 rows."
    assert line in str(found)
    assert line in found.to_html()
    [grouping] = json.loads(found.to_json())["structure"]["groupings"]
    assert (grouping["column"], grouping["units"]) == ("customer_id", 120)
    assert [one.name for one in compare(a, b.assign(x2=b["x2"] + 1.5)).changed] == ["x2"]


@pytest.mark.parametrize("choice", [{"ignore": "customer_id"}, {"columns": ["x0", "x1"]}])
def test_an_identifier_ties_rows_although_it_is_not_compared(choice, rng):
    assert kinds(compare(*pair(DEPENDENT["customers of 8 rows"], 480, rng), **choice)) == [
        "identifier"
    ]


def test_an_identifier_is_the_same_as_a_number_and_as_padded_text(rng):
    a = problems.customers(8, 480, rng)
    b = problems.customers(8, 480, rng).sort_values("customer_id")
    b["customer_id"] = [f" {one} " for one in np.sort(a["customer_id"])]
    assert two_sample(a, b).structure.groupings[0].units == 60


def test_more_customers_than_are_listed_are_merged_and_counted_roughly(rng, monkeypatch):
    monkeypatch.setattr("mercer.data.regroup.MOST_GROUPS", 256)
    a, b = pair(DEPENDENT["customers of 3 rows"], 3000, rng)
    result = compare(a, b.assign(x0=b["x0"] + 0.3))
    assert result.structure.groupings[0].units == pytest.approx(2000, rel=0.2)
    assert [one.name for one in result.changed] == ["x0"]


def test_three_customers_a_side_are_too_little_data(rng):
    result = compare(*pair(partial(problems.customers, 100), 300, rng))
    assert result.verdict == "too little data"
    assert [one.name for one in result.set_aside] == ["customer_id"]
    assert result.gate(max_auc=0.99).status == "not judged"


def test_the_order_alone_leaves_it_open_until_an_option_settles_it(rng, tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    for path in paths:
        problems.autoregressive(0.9, 2000, rng).to_csv(path, index=False)
    line = ["compare", *paths, "--fail-on-difference", "--n-resamples", "199"]
    assert main(line) == 2
    out, err = capsys.readouterr()
    assert "It depends on the rows' order" in out
    assert "--independent or --time" in err
    assert (main([*line, "--time"]), main([*line, "--independent"])) == (0, 1)


def test_a_timestamp_orders_shuffled_rows_and_a_number_can_be_named(rng):
    a, b = (
        one.sample(frac=1, random_state=0)
        for one in dated(*pair(DEPENDENT["AR(1), φ = 0.9"], 2000, rng))
    )
    a.loc[a.index[:20], "at"] = None
    result = compare(a, b)
    assert (result.verdict, kinds(result)) == ("no difference found", ["time"])
    a, b = (one.assign(at=one.index) for one in (a, b))
    assert kinds(compare(a, b, time="at")) == ["time"]


def test_random_walks_are_too_little_data_unless_the_change_is_overwhelming(rng):
    a, b = dated(*pair(problems.walk, 500, rng))
    assert compare(a, b).verdict == "too little data"
    result = compare(a, b.assign(x1=b["x1"] + 1000))
    assert (result.approximate, [one.name for one in result.changed]) == (True, ["x1"])


@pytest.mark.parametrize("groups", [None, "time_hour:day"])
def test_one_broken_day_of_flights_stands_out_from_fourteen(groups):
    days = [one.assign(time_hour=problems.local_dates(one)) for one in problems.flights()[90:105]]
    before, today = pd.concat(days[:14]), days[14]
    assert compare(before, today, groups=groups).verdict == "too little data"
    result = compare(before, today.assign(distance=today["distance"] * 1000), groups=groups)
    assert (result.approximate, [one.name for one in result.changed]) == (True, ["distance"])
    assert "p is approximate" in str(result)
    assert result.gate(max_auc=0.6).status == "failed"


def test_a_healthy_day_of_flights_passes_against_four_weeks():
    days = problems.flights()[90:119]
    result = compare(pd.concat(days[:28]), days[28])
    assert (result.a.groups, result.b.groups, result.structure.pvalue_by_rows) == (28, 1, 0.005)
    assert result.gate(max_auc=0.6, fail_on_difference=True)


@pytest.mark.parametrize("damage", [np.nan, 0.0, 3.0])
def test_a_damaged_stretch_of_one_table_is_a_difference(damage, rng):
    a, b = dated(*pair(problems.independent, 500, rng))
    b.loc[200:299, "x1"] = damage
    assert [one.name for one in compare(a, b).changed] == ["x1"]


@pytest.mark.parametrize(("rows", "phi"), [(300, 0), (3000, 0.3)])
def test_so_is_one_beside_a_small_table_or_a_column_that_is_a_series(rows, phi, rng):
    a, b = dated(*(problems.autoregressive(phi, n, rng) for n in (rows, 3000)))
    b.loc[2400:, "x1"] = np.nan
    assert [one.name for one in compare(a, b).changed] == ["x1"]


@pytest.mark.parametrize("days", [4, 14])
def test_one_large_day_cannot_vouch_that_days_are_alike(days, rng):
    def feed(day):
        values = rng.normal(size=(len(day), 3)) + rng.normal(0, 0.5, (days + 1, 3))[day]
        return problems.frame(values, at=pd.to_datetime(day + rng.random(len(day)), unit="D"))

    tables = (map(feed, [np.arange(1400) % days, np.full(1000, days)]) for _ in range(10))
    assert sum(two_sample(*both).pvalue <= 0.05 for both in tables) <= 2


def test_a_failed_joins_identifier_is_no_customer(rng):
    a, b = (
        problems.independent(1000, rng).assign(customer_id=rng.permutation(1000) + start)
        for start in (1, 2000)
    )
    b.loc[rng.random(1000) < 0.2, ["customer_id", "x0"]] = 0
    assert [one.name for one in compare(a, b).changed] == ["x0"]


def test_new_stores_are_a_change_and_new_people_are_not(rng):
    a, b = (
        problems.independent(300, rng).assign(who=np.arange(300) % 10 + start) for start in (0, 10)
    )
    stores, people = (
        [one.rename(columns={"who": name}) for one in (a, b)] for name in ("store_id", "patient")
    )
    assert [one.name for one in compare(*stores).changed] == ["store_id"]
    assert not compare(*people).changed
    assert [one.name for one in compare(*people, include="patient").changed] == ["patient"]


def test_a_sorted_number_that_is_named_like_time_is_a_clock(rng):
    a, b = (
        one.assign(date=np.arange(2000) // 100).rename(columns={"date": "day"})
        for one in pair(problems.days, 2000, rng)
    )
    assert compare(a, b).structure.groupings[0].column == "day"


def test_a_common_default_is_not_taken_for_copies(rng):
    a, b = pair(problems.independent, 500, rng)
    b[rng.random(500) < 0.1] = 0
    assert two_sample(a, b).pvalue == 0.01


def test_streamed_rows_give_the_same_structure(rng, streaming):
    a, b = pair(DEPENDENT["customers and day effects"], 2000, rng)
    whole = two_sample(a, b)
    streaming()
    assert sorted(kinds(whole)) == ["identifier", "time"]
    assert two_sample(a, b).structure == whole.structure


@given(st.integers(2, 60), st.integers(2, 60), st.sampled_from(list(DEPENDENT)), st.integers(0, 99))
def test_the_search_can_only_raise_an_exact_pvalue(n, m, name, seed):
    rng = np.random.default_rng(seed)
    a, b = DEPENDENT[name](60, rng)[:n], DEPENDENT[name](60, rng)[:m]
    result = two_sample(a, b)
    assert 0 < result.pvalue <= 1
    assert not result.structure or result.pvalue == result.structure.pvalue


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "x0", "independent": True}, "leave out either it or independent"),
        ({"time": "when"}, "time names 'when', which is not a column"),
        ({"time": "town"}, "holds neither timestamps nor numbers"),
        ({"time": "rare"}, "blank in most rows"),
        ({"time": [1, 2]}, "time must be a column's name, or True"),
    ],
)
def test_bad_options_are_named(options, message, rng):
    table = problems.independent(50, rng).assign(town="Bath", rare=[1.0] + [None] * 49)
    with pytest.raises((ValueError, TypeError), match=message):
        compare(table, table, **options)
