import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from textbook import within_two_errors

from benchmarks.simulations.independence_problems import awkward_table
from mercer import dependence
from mercer.resampling.pvalues import holm, simes


def effects(result):
    return {link.x: link.effect_size for link in result.pairs}


@pytest.mark.parametrize("rows", [30, 400])
def test_independent_columns_are_seldom_called_dependent(rows, rng):
    least = [min(link.pvalue for link in dependence(awkward_table(rng, rows))) for _ in range(40)]
    assert np.mean(np.array(least) <= 0.05) <= 0.05 + within_two_errors(0.05, 40)


def test_one_pair_among_thousands_is_significant(rng):
    table = rng.normal(size=(300, 100))
    table[:, 70] += 0.6 * table[:, 5] ** 2
    first, second, *_ = dependence(table).pairs
    assert (first.x, first.y) == ("5", "70")
    assert first.pvalue < 1e-4 < 0.05 < second.pvalue


def test_effects_are_comparable_between_kinds_of_column(rng):
    # Each column explains a quarter of the target's variance.
    n = 20_000
    line, curve, flag, levels = *rng.normal(size=(2, n)), *rng.integers([[2], [50]], size=(2, n))
    by_level = rng.permutation(np.linspace(-1, 1, 50))
    parts = [line, np.sin(3 * curve), flag, by_level[levels]]
    target = sum(part / part.std() for part in parts)
    table = {"line": line, "curve": curve, "flag": flag > 0, "levels": pd.Categorical(levels)}
    found = effects(dependence(pd.DataFrame(table | {"y": target}), target="y"))
    assert found == pytest.approx(dict.fromkeys(table, 0.5), abs=0.04)


def test_a_rare_flag_and_its_copy_are_fully_dependent(rng):
    flag = np.arange(1000) < 8
    best = dependence(np.c_[flag, flag, rng.normal(size=(1000, 20))]).pairs[0]
    assert (best.x, best.y, best.effect_size) == ("0", "1", pytest.approx(1, abs=1e-3))
    assert best.pvalue < 1e-6


def test_a_few_shared_blanks_are_a_small_effect(rng):
    table = pd.DataFrame(rng.normal(size=(500, 2)))
    table[:4] = None
    assert dependence(table).pairs[0].effect_size < 0.2


def test_given_leaves_the_direct_links(rng):
    cause, first, second, third = rng.normal(size=(4, 600))
    a, b = np.sin(2 * cause) + 0.3 * first, np.sin(2 * cause) + 0.3 * second
    table = pd.DataFrame({"cause": cause, "a": a, "b": b, "c": first + third, "same": 1})
    found = [link for link in dependence(table, given="Cause", rng=0) if link.pvalue <= 0.05]
    assert [link[:3] for link in found] == [("a", "c", pytest.approx(0.5**0.5, abs=0.07))]
    against = dependence(table, target="a", given=["cause"], rng=0)
    assert against.pairs[0][:3] == ("c", "a", pytest.approx(found[0].effect_size))


def test_order_units_and_names_of_levels_change_nothing(rng):
    codes, noise = rng.integers(20, size=300), rng.normal(size=300)
    table = pd.DataFrame(
        {"a": np.array(list("abcdefghijklmnopqrst"))[codes], "b": codes + 9 * noise}
    )
    other = pd.DataFrame({"b": 1e6 * table["b"], "a": [f"level {-code}" for code in codes]})
    assert dependence(other).pairs[0][2:] == pytest.approx(dependence(table).pairs[0][2:], rel=1e-3)


@given(arrays(float, (12, 3), elements=st.sampled_from([0, 1, 2.5, -1e9, np.nan])), st.booleans())
def test_any_table_gives_figures_in_range(values, conditions):
    table = pd.DataFrame(np.vstack([values, np.ones(3)]))
    for link in dependence(table, given=[2] if conditions else (), rng=0):
        assert 0 <= link.effect_size <= 1
        assert 0 < link.pvalue <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "hight"}, "did you mean 'height'"),
        ({"given": "hight"}, "given names 'hight'"),
        ({"target": "age", "given": "age"}, "both the target and given"),
        ({"target": "age", "ignore": ["age"]}, "target names 'age', which is ignored"),
        ({"given": "Age", "ignore": "age"}, "given names 'Age', which is ignored"),
        ({"target": "hight", "ignore": "age"}, "did you mean 'height'"),
        ({"given": "age"}, "at least two columns"),
    ],
)
def test_bad_names_are_refused(options, message, rng):
    with pytest.raises(ValueError, match=message):
        dependence(pd.DataFrame(rng.normal(size=(20, 2)), columns=["age", "height"]), **options)


def test_a_field_of_an_ignored_record_is_called_ignored(rng):
    table = [{"user": {"age": a}, "b": b, "c": c} for a, b, c in rng.normal(size=(20, 3))]
    with pytest.raises(ValueError, match=r"'user\.age', which is ignored"):
        dependence(table, target="user.age", ignore="user")


def test_too_many_pairs_are_refused():
    with pytest.raises(ValueError, match="name a target"):
        dependence(np.zeros((10, 3000)))


def test_adjustments_match_values_worked_by_hand():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.9])), [0.09, 0.04, 0.09, 0.9])
    assert simes(np.array([0.04, 0.03, 0.5]), np.array([2, 1, 1])) == pytest.approx(0.04 * 4 / 3)


@pytest.mark.parametrize("kind", ["counts", "mostly zero"])
def test_rare_values_that_meet_by_chance_are_no_finding_among_many_pairs(kind, rng):
    shape = 1000, 120
    sparse = rng.normal(size=shape) * (rng.random(shape) < 0.2)
    table = rng.poisson(0.5, shape) if kind == "counts" else sparse
    assert min(link.pvalue for link in dependence(table)) > 0.05
