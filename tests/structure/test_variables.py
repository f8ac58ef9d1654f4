"""Tests of dependence on rows that are not independent, with no option given."""

import json
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest

import mercer
from benchmarks.simulations import structure_problems as problems
from benchmarks.simulations.structure_problems import DEPENDENT
from mercer.cli import main
from mercer.resampling.pvalues import flip_pvalues


def marginal(table, **options):
    x = table.drop(columns=["x1", "x2", "year"], errors="ignore")
    return mercer.independence_test(x, table["x1"], n_resamples=99, rng=0, **options)


def conditional(table, **options):
    x = table.drop(columns=["x1", "x2", "year"], errors="ignore")
    return mercer.conditional_independence_test(x, table["x1"], table["x2"], rng=0, **options)


def ranking(table, **options):
    return mercer.dependence(table.drop(columns=["x2", "year"], errors="ignore"), **options).pairs[
        0
    ]


def given(table, **options):
    table = table.drop(columns="year", errors="ignore")
    return mercer.dependence(table, given="x2", rng=0, **options).pairs[0]


TESTS = marginal, conditional, ranking, given
NULLS = (
    "AR(1), φ = 0.9",
    "random walks",
    "a season of 12 rows",
    "customers of 8 rows",
    "loaded twice",
)


@pytest.mark.parametrize("test", TESTS[:3])
def test_the_level_holds_where_rows_alone_would_not(test, rng):
    tables = [DEPENDENT[name](300, rng) for name in NULLS for _ in range(6)]
    assert sum(test(one).pvalue <= 0.05 for one in tables) <= 4
    assert sum(test(one, independent=True).pvalue <= 0.05 for one in tables) >= 10


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("name", NULLS)
def test_a_true_link_is_still_found(test, name, rng):
    table = DEPENDENT[name](600, rng)
    assert test(table.assign(x1=table["x1"] + table["x0"])).pvalue <= 0.01


@pytest.mark.parametrize("test", TESTS)
def test_independent_rows_get_the_same_answer_when_sorted(test, rng):
    table = problems.sorted_by_a_column(400, rng)
    assert test(table).pvalue == test(table, independent=True).pvalue


def test_a_grid_and_a_weekday_are_variables_like_any_other(rng):
    grid = np.linspace(-1, 1, 300)
    assert mercer.independence_test(grid, grid**2, rng=0).pvalue == 0.001
    weekday = np.arange(700) % 7
    sales = problems.autoregressive(0.5, 700, rng)["x0"] + (weekday > 4)
    assert mercer.independence_test(weekday, sales, rng=0).pvalue <= 0.01


def test_designed_and_small_tables_keep_their_dependence(rng):
    grid, blocks = np.linspace(-3, 3, 300), np.tile(np.repeat([0, 1], 50), 2)
    doses, cars = rng.choice([0.5, 1, 1.5, 2, 2.5], 30), problems.real("datasets", "mtcars")
    for x, y in [
        (np.cos(grid), np.sin(grid)),
        (blocks, 3 * blocks + rng.normal(size=200)),
        (doses, 1.5 * doses),
        (cars["wt"], cars["mpg"]),
    ]:
        assert mercer.independence_test(x, y, rng=0).pvalue <= 0.05
    assert "repeated" not in str(mercer.dependence(problems.real("datasets", "faithful")))


def test_a_season_is_named(rng):
    [grouping] = marginal(DEPENDENT["a season of 12 rows"](600, rng)).structure.groupings
    assert (grouping.kind, grouping.on_changes) == ("order", 12)


def test_a_few_named_people_are_groups_and_are_not_tested(rng):
    table = problems.customers(10, 200, rng)
    result = marginal(table)
    assert (result.left_out, result.structure.groupings[0].units) == (("customer_id",), 20)


def test_a_key_of_both_variables_is_no_dependence(rng):
    table = problems.independent(100, rng).assign(patient=np.arange(100) % 20)
    result = mercer.independence_test(table[["x0", "patient"]], table[["x1", "patient"]], rng=0)
    assert (result.left_out, result.pvalue > 0.05) == (("patient",), True)


def test_the_command_allows_for_walks_along_a_date(rng, tmp_path, capsys):
    table = problems.walk(500, rng, 4).assign(date=pd.date_range("2020-01-01", periods=500))
    table.sample(frac=1, random_state=0).to_csv(path := str(tmp_path / "walks.csv"), index=False)
    assert main(["depend", path]) == 0
    out = capsys.readouterr().out
    assert out.startswith("0 of 6 pairs")
    assert "Rows close in date are alike, so their changes were tested" in out
    assert main(["depend", path, "--independent", "--json"]) == 0
    assert all(pair["pvalue"] < 0.05 for pair in json.loads(capsys.readouterr().out)["pairs"])


def test_the_order_alone_leaves_pairs_open():
    walks = problems.walk(500, np.random.default_rng(1))
    assert "only if that order is mere sorting: 3 more" in str(mercer.dependence(walks))
    assert "sorting" not in str(mercer.dependence(walks, time=True))


@pytest.mark.parametrize("test", [marginal, conditional, partial(mercer.dependence, rng=0)])
def test_time_must_name_a_column(test, rng):
    with pytest.raises(ValueError, match="time names 'when'"):
        test(problems.independent(50, rng), time="when")


@pytest.mark.parametrize("width", [1, 6])
def test_the_tail_of_sign_flips_is_close_to_that_of_all_signs(width, rng):
    sums = rng.normal(0.45 / width**0.25, size=(14, width))
    standard = sums / np.linalg.norm(sums, axis=0)
    totals = np.square(np.array(list(product([1, -1], repeat=14))) @ standard).sum(1)
    assert flip_pvalues(sums) == pytest.approx(np.mean(totals >= totals[0]), rel=0.25, abs=0.003)
