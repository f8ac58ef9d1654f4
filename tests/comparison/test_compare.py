import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import mercer
from mercer.features.files import Features, Model

PENGUINS = sorted((Path(__file__).parents[2] / "examples" / "data").glob("penguins_*.csv"))


def compare(a, b, **options):
    return mercer.compare(a, b, **{"n_resamples": 499, "rng": 0} | options)


def table(rng, rows=400):
    size = rng.normal(size=rows)
    return pd.DataFrame(
        {
            "height": 170 + 9 * size,
            "weight": 70 + 8 * size + rng.normal(0, 5, rows),
            "score": rng.normal(size=rows),
            "town": rng.choice(["Ayr", "Bath", "Cork"], rows),
        }
    )


def names(result):
    return [column.name for column in result.changed]


def test_the_penguins_of_2007_and_2008_differ_most_in_carbon():
    result = mercer.compare(*PENGUINS, rng=0)
    assert result.pvalue == 0.0001
    assert result.columns[0].name == "Delta 13 C (o/oo)"
    assert result.columns[0].description.startswith("median −25.1 → −26.5; blank 11% → 0%")
    aside = {"Sample Number", "Individual ID", "Date Egg", "Comments"}
    assert {column.name for column in result.set_aside} == aside
    assert 0.8 < result.auc_interval.low < result.auc < result.auc_interval.high < 1


def test_shuffling_each_column_changes_only_the_dependence(rng):
    a, b = table(rng), table(rng).apply(lambda column: rng.permutation(column))
    result = compare(a, b)
    assert result.differs
    assert not result.changed
    [pair] = result.pairs
    before, after = (side["height"].corr(side["weight"], method="spearman") for side in (a, b))
    shown = [float(word.replace("−", "-")) for word in pair.description.split()[2::2]]
    assert pair.names == ("height", "weight")
    assert shown == pytest.approx([before, after], abs=0.02)
    assert "Only the dependence changed" in str(result)


def test_a_category_that_loses_its_link_to_a_number_is_named_by_its_level(rng):
    a, b = table(rng), table(rng)
    a["town"] = np.where(a["score"] > 0.5, "Cork", rng.choice(["Ayr", "Bath"], 400))
    b["town"] = rng.permutation(a["town"])
    [pair] = compare(a, b).pairs
    assert pair.description.startswith("correlation of score with “Cork”: 0.7")


def test_blanking_part_of_a_column_is_named(rng):
    a, b = table(rng), table(rng)
    b.loc[:239, "score"] = np.nan
    result = compare(a, b)
    assert [(c.name, c.description) for c in result.changed] == [("score", "blank 0% → 60%")]
    assert result.auc == pytest.approx(0.8, abs=0.05)
    assert all(row.values == {"score": "blank"} for row in result.b.over_represented)


def test_a_table_that_was_loaded_twice_is_pointed_out(rng):
    a, b = table(rng), table(rng).assign(score=9.0)
    assert "800 rows, 400 distinct" in str(compare(a, pd.concat([b, b])))
    assert "distinct" not in str(compare(a, b))


def test_infinities_are_called_by_their_name(rng):
    a, b = table(rng), table(rng)
    b.loc[:79, "score"] = np.inf
    assert compare(a, b).columns[0].description == "equal to infinity: 0% → 20%"


def test_a_changed_unit_is_named_and_is_no_change_in_dependence(rng):
    a, b = table(rng), table(rng)
    b["height"] /= 100
    result = compare(a, b)
    assert names(result) == ["height"]
    assert result.changed[0].changes[0].text == "unit changed? ÷100"
    assert not result.pairs
    assert result.auc > 0.99


def test_an_included_timestamp_is_described_in_dates():
    result = compare(*PENGUINS, include="Date Egg")
    assert result.columns[0].description.startswith("median 2007-11-21 → 2008-11-09")
    assert "2008-" in result.to_html().split('class="ticks left"')[1]


def test_a_large_change_hides_no_small_one_and_ranks_above_it(rng):
    a, b = rng.normal(size=(2, 3000, 8))
    result = compare(a, b + np.array([0, 0.15, 0, 1, 0, 50, 0, 0.5]), alpha=0.01)
    assert names(result) == ["5", "3", "7", "1"]
    assert [c.pvalue for c in result.columns] == sorted(c.pvalue for c in result.columns)


def test_the_level_holds_and_no_column_is_named_without_a_difference(rng):
    found = [
        compare(*rng.normal(size=(2, 20, 3)), alpha=0.2, n_resamples=49, rng=rng) for _ in range(80)
    ]
    assert 8 <= sum(result.differs for result in found) <= 25
    assert all(result.differs or not (result.changed or result.pairs) for result in found)
    assert all(column.pvalue >= result.pvalue for result in found for column in result.columns)


def test_the_most_over_represented_rows_go_by_their_number_in_the_source(rng, tmp_path):
    a, b = table(rng), table(rng)
    planted = np.arange(100, 160)
    b.loc[planted, "score"] = rng.normal(8, 0.3, 60)
    assert {row.number for row in compare(a, b).b.over_represented} <= set(planted)
    b.to_csv(tmp_path / "b.csv", index=False)
    for row in compare(a, tmp_path / "b.csv").b.over_represented:
        assert float(row.values["score"]) == pytest.approx(b["score"][row.number - 1])


@pytest.mark.parametrize("rows", [2, 3])
def test_too_few_rows_give_no_verdict_and_no_auc(rows):
    result = compare(np.arange(rows), np.arange(rows) + 100)
    assert (result.verdict, result.auc, result.auc_interval) == ("too little data", None, None)
    assert result.detectable_shift is None
    assert "so few rows" in str(result)


def test_too_few_groups_or_resamples_give_no_verdict(rng):
    a, b = rng.normal(size=(2, 300, 2))
    labels = np.arange(300) // 100
    assert "so few groups" in str(compare(a, b + 0.5, groups=(labels, labels + 3)))
    assert "With 9 resamples" in str(compare(a, b + 9, n_resamples=9))


def test_equal_rows_give_p_1_and_an_auc_of_a_half():
    result = compare(np.ones((30, 2)), np.ones((20, 2)))
    assert (result.pvalue, result.auc, result.copies.too_alike) == (1, 0.5, False)


@pytest.mark.parametrize("unit", [1e-300, 1e149])
def test_numbers_of_any_size_are_described(rng, unit):
    a, b = rng.normal(size=(2, 100, 2)) * unit
    result = compare(a, b + 2 * unit)
    assert result.columns[0].description.startswith("median")
    assert "histogram" in result.to_html().split("</style>")[-1]


def test_a_seed_repeats_the_whole_result(rng):
    a, b = table(rng), table(rng).assign(score=1.0)
    assert compare(a, b) == compare(a, b)
    assert repr(compare(a, b)).endswith("changed=['score'])")


def test_a_result_with_blanks_and_pairs_survives_pickling(rng):
    a, b = table(rng), table(rng).apply(lambda column: rng.permutation(column))
    b.loc[:239, "score"] = np.nan
    result = compare(a, b)
    again = pickle.loads(pickle.dumps(result))
    assert again.pairs
    assert again == result
    assert (again.to_json(), again.to_html()) == (result.to_json(), result.to_html())


def test_findings_keep_their_numbers_and_show_their_words(rng):
    a, b = table(rng), table(rng)
    b.loc[:239, "score"] = np.nan
    column = compare(a, b).columns[0]
    assert column.changes[0].finding.shares == (0, 0.6)
    assert repr(column) == (
        "ColumnResult(name='score', kind='number', pvalue=0.002, changed=True, "
        "description='blank 0% → 60%', changes=(Change(aspect='blanks', text='blank 0% → 60%'),))"
    )


@pytest.mark.parametrize("option", [{"alpha": 0}, {"alpha": np.nan}, {"n_resamples": 0}])
def test_bad_options_are_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        compare("missing.csv", "missing.csv", **option)


def test_texts_are_shown_as_items_and_not_as_coordinates(rng, tmp_path):
    model = Model("tiny", "text", "0" * 16)
    a, b = rng.normal(size=(2, 200, 16))
    b[:50] += 3
    Features(a, "a", model, ("news",) * 200).save(tmp_path / "a.npy")
    Features(b, "b", model, ("sport",) * 50 + ("news",) * 150).save(tmp_path / "b.npy")
    result = compare(tmp_path / "a.npy", tmp_path / "b.npy")
    assert (result.differs, result.unit, result.columns) == (True, "text", ())
    assert {row.item for row in result.b.over_represented} == {"sport"}
    assert "sport" in str(result)
    assert "sport" in result.to_html()
    with pytest.raises(ValueError, match="different models"):
        compare(tmp_path / "a.npy", Features(b, "b", Model("other", "text", "1" * 16)))


cells = st.sampled_from([np.nan, 0.0, 1.0, 1e-12, -1e100]) | st.floats(-1e3, 1e3, width=32)
frames = arrays(float, st.tuples(st.integers(2, 25), st.just(2)), elements=cells).map(
    lambda values: pd.DataFrame(values, columns=["u", "v"]).assign(w=1.0)
)


@given(frames, frames)
def test_any_small_tables_give_a_whole_report(a, b):
    result = compare(a, b, n_resamples=19, alpha=0.9)
    assert 0 < result.pvalue <= 1
    assert all(column.description for column in result.changed)
    assert result.auc is None or result.auc_interval.low <= result.auc <= result.auc_interval.high
    assert "NaN" not in result.to_json()
    assert "nan" not in str(result) + result.to_html().split("</style>")[-1]
