from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mercer.data.open import open_data

COUNTER = np.arange(200)


def read(values, name="value", **options):
    return open_data([pd.DataFrame({name: values, "other": 1.0})], **options)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("id", COUNTER, "an identifier"),
        ("PassengerId", COUNTER, "an identifier"),
        ("Sample Number", COUNTER // 2, "an identifier"),
        ("Unnamed: 0", COUNTER, "an identifier"),
        ("email", [f"user{n // 2}@example.org" for n in COUNTER], "an identifier"),
        ("why", [f"it was seen on day {n}" for n in COUNTER], "free text"),
        ("Comments", ["No blood sample.", None] * 100, "free text"),
        ("seen", pd.date_range("2020", periods=200), "a timestamp"),
        ("seen", ["11/30/2007", "12/1/2007", "unknown"] * 5, "a timestamp"),
        ("created_at", 1_700_000_000 + COUNTER, "a timestamp"),
        ("order_date", 20240101 + COUNTER % 20, "a timestamp"),
        ("day", ["2024-01-02", "20240103"] * 9, "a timestamp"),
        ("seen", ["2024-01-02 10:00 EST"] * 9, "a timestamp"),
        ("sent_at", 1_700_000_000 + COUNTER, "a timestamp"),
        ("postcode", [f"{1000 + n} {'ABCDEFGHIJKLM'[n % 13]}X" for n in COUNTER], "an identifier"),
        ("user", [f'{{"age":{n}}}' for n in COUNTER], "a column of lists, records or bytes"),
        ("spare", [None] * 5, "blank in every row"),
        ("tags", [[1], [2, 3]], "a column of lists, records or bytes"),
    ],
)
def test_columns_that_tell_nothing_about_a_distribution_are_set_aside(name, values, reason):
    [aside] = read(values, name).schema.set_aside
    assert (aside.name, aside.reason) == (name, reason)


@pytest.mark.parametrize(
    "name", ["income", "lipid", "Number of visits", "Reynolds number", "price_index", "time", "NO"]
)
def test_distinct_integers_are_measurements(name):
    assert read(COUNTER, name).values[:, 0].tolist() == COUNTER.tolist()


def test_include_keeps_an_identifier_and_a_timestamp():
    assert read(COUNTER, "id", include="ID").values[-1, 0] == 199
    assert read(["1970-01-02", "3 Jan 1970"], include=["value"]).values[:, 0].tolist() == [
        86400,
        172800,
    ]


def test_a_category_may_have_thousands_of_levels_up_to_the_limit(rng):
    values = np.char.add("town ", rng.integers(3000, size=20_000).astype(str))
    table = read(values)
    assert (
        np.array(table.columns[0].levels)[table.values[:, 0].astype(int)].tolist()
        == values.tolist()
    )
    with pytest.raises(ValueError, match="more than 100,000 levels"):
        read([f"k{n}" for n in range(100_001)], include=["value"])


@pytest.mark.parametrize(
    "values",
    [
        [*map(str, COUNTER), "oops"],
        [*map(str, COUNTER % 5), "oops"],
        [*map(str, COUNTER), *["oops"] * 300],
        [*range(200), "oops"],
    ],
)
def test_stray_words_among_numbers_are_blank_and_noted(values):
    table = read(values)
    assert table.columns[0].kind == "number"
    assert np.isnan(table.values[:, 0]).tolist() == [value == "oops" for value in values]
    assert "'oops'" in table.notes[0]


@pytest.mark.parametrize(
    ("others", "note"),
    [
        ([f"ERR{n}" for n in COUNTER], "200 stray cell(s)"),
        ([f"{n} lb" for n in range(150)], "mixes the units 'kg', 'lb'; 150 cell(s)"),
        (["2024-01-02"] * 300, "300 stray cell(s)"),
    ],
)
def test_a_measurement_is_not_set_aside_when_many_cells_are_spoilt(others, note):
    table = read([*(f"{n} kg" for n in COUNTER), *others])
    np.testing.assert_array_equal(table.values[:, 0], [*COUNTER, *[np.nan] * len(others)])
    assert note in table.notes[0]


@pytest.mark.parametrize("number", [45_293, 1_704_153_600, 1_704_153_600_000])
def test_dates_that_one_table_stores_as_numbers_are_the_same_dates(number, rows_of):
    tables = (pd.DataFrame({"laid": [day] * 9}) for day in ("2024-01-02", number))
    pair = open_data(list(tables), include="laid")
    assert pair.columns[0].kind == "timestamp"
    np.testing.assert_array_equal(rows_of(pair.samples[0]), rows_of(pair.samples[1]))


def test_a_zone_may_be_named():
    moments = ["1970-01-01 10:00 EST", "1970-01-01 15:00 UTC", "1970-01-01 16:00+01:00"]
    assert read(moments, include="value").values[:, 0].tolist() == [15 * 3600] * 3


def test_times_of_day_may_have_am_and_pm():
    hours = read(["12:30 AM", "9:00 am", "12:00 PM", "1:15:00pm"]).values[:, 0] / 3600
    assert hours.tolist() == [0.5, 9, 12, 13.25]


def test_a_column_that_is_set_aside_and_went_blank_counts_as_absent():
    x = pd.DataFrame({"id": COUNTER, "other": 1.0})
    data = open_data([x, x.assign(id=None)])
    assert data.notes == ("'id' is blank in every row of y alone.",)
    assert (data.unmatched, data.schema.set_aside) == ((("id",), ()), ())


def test_numbers_become_a_category_only_with_a_note():
    table = read(["0", "10", "2", "11+"] * 10)
    assert table.columns[0].levels == ("0", "2", "10", "11+")
    assert "mixes numbers with '11+'" in table.notes[0]


def test_none_is_a_level_unless_the_table_uses_it_for_blank_numbers():
    pain = ["None", "mild", "mild"]
    assert read(pain).columns[0].levels == ("mild", "None")
    table = open_data([pd.DataFrame({"pain": pain, "dose": ["1", "None", "2"]})])
    assert table.columns[0].levels == ("mild",)


def test_letter_case_separates_only_short_codes():
    assert read(["Male", "MALE", "Male ", "Aa", "AA"]).columns[0].levels == ("AA", "Aa", "Male")
    assert len(read(["Red", "RED", "No", "NO", "Y", "y"]).columns[0].levels) == 3


def test_infinities_stay_the_extremes_and_apart_from_blanks():
    table = read([1, np.inf, 3, -np.inf, np.nan])
    np.testing.assert_array_equal(table.values[:, 0], [1, 5, 3, -1, np.nan])
    assert "Infinite" in table.notes[0]


@pytest.mark.parametrize(
    "other", [pa.array([0.1, 0.7], pa.float32()), [Decimal("0.1"), Decimal("0.7")]]
)
def test_storage_does_not_break_ties(other, rows_of):
    pair = open_data([pa.table({"a": [0.1, 0.7]}), pa.table({"a": other})])
    np.testing.assert_array_equal(rows_of(pair.samples[0]), rows_of(pair.samples[1]))


CELLS = [
    "1",
    "2.0",
    "7",
    "0",
    "yes",
    "No",
    "none",
    "",
    "NA",
    "word",
    "WORD",
    "3 kg",
    "2020-01-02",
    "1:30",
    "inf",
]


@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4), st.integers(0, 2**32))
def test_decisions_depend_on_neither_side_nor_order(cells, seed):
    rng = np.random.default_rng(seed)
    pooled = pd.DataFrame({"a": rng.choice(cells, 40, p=rng.dirichlet([0.5] * len(cells))), "b": 1})
    found = []
    for order in np.argsort(pooled.a.to_numpy()), rng.permutation(40):
        cut = rng.integers(1, 40)
        pair = open_data([pooled.iloc[order[:cut]], pooled.iloc[order[cut:]]])
        rows = np.vstack(
            [sample.take(np.arange(len(sample))) for sample in (pair.samples[0], pair.samples[1])]
        )
        found.append((pair.columns, pair.schema.set_aside, pair.notes, rows[np.argsort(order)]))
    np.testing.assert_equal(*found)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_word_that_one_table_uses_for_blank_numbers_is_blank_in_both(order):
    table = pd.DataFrame({"pain": ["None", "mild", "none"] * 20, "dose": list("123") * 20})
    tables = table, table.assign(dose=["None", *table.dose[1:]])
    data = open_data([tables[at] for at in order])
    assert data.columns[0].levels == ("mild",)
    np.testing.assert_array_equal(data.values[:, 0], [np.nan, 0, np.nan] * 40)


@pytest.mark.parametrize("name", ["T", "t"])
def test_names_that_one_table_tells_apart_by_case_match_exactly(name):
    both = pd.DataFrame({"T": [1.0, 2.0], "t": [30.0, 40.0]})
    data = open_data([both, both[[name]]])
    assert (data.schema.names, data.unmatched) == ([name], ((name.swapcase(),), ()))
    assert data.values[:, 0].tolist() == both[name].tolist() * 2
