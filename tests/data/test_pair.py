import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mercer.data.pair import as_pair, split_pair
from mercer.data.sample import Column


def groups_of(sample):
    return np.concatenate(list(sample.map(lambda batch: batch.groups))).tolist()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("other", [np.ones((3, 2)), pd.DataFrame(np.ones((3, 2)))])
def test_nan_in_an_array_names_sample_row_and_column(bad, other):
    y = np.zeros((40_000, 2))
    y[39_000, 1] = bad
    with pytest.raises(ValueError, match=r"y has .* row 39000, column 1"):
        as_pair(other, y)


def test_an_ignored_column_of_an_array_may_hold_nan(rows_of):
    x = np.array([[np.nan, 1.0, 2.0]] * 3)
    pair = as_pair(x, x, ignore=[0])
    assert pair.columns == (Column("1"), Column("2"))
    assert rows_of(pair.x).tolist() == [[1, 2]] * 3
    with pytest.raises(ValueError, match="columns names 3"):
        as_pair(x, x, columns=[3])


def test_npy_files_and_maps_give_their_rows(tmp_path, rng, rows_of):
    x = rng.normal(size=(70_000, 2)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    changed = np.load(tmp_path / "x.npy", mmap_mode="c")
    changed[5] = 7
    pair = as_pair(tmp_path / "x.npy", changed)
    np.testing.assert_array_equal(rows_of(pair.x), x)
    np.testing.assert_array_equal(pair.x.take(np.arange(0, 70_000, 9)), x[::9])
    assert rows_of(pair.y)[5].tolist() == [7, 7]
    assert pair.x.take(np.arange(1)).dtype == np.float32


def test_the_values_of_a_frame_are_those_worked_out_by_hand(rows_of):
    x = pd.DataFrame({"n": [1.5, None], "c": ["b", None], "b": [True, False]})
    y = pd.DataFrame({" B ": ["no", "YES"], "C": ["a", "c"], "N": ["2", "NA"], "extra": [1, 2]})
    pair = as_pair(x, y)
    levels = ("a", "b", "c")
    assert pair.columns == (Column("n"), Column("c", "category", levels), Column("b", "boolean"))
    np.testing.assert_array_equal(rows_of(pair.x), [[1.5, 1, 1], [np.nan, np.nan, 0]])
    np.testing.assert_array_equal(rows_of(pair.y), [[2, 0, 0], [np.nan, 2, 1]])
    assert (pair.remarks.only_in_x, pair.remarks.only_in_y) == ((), ("extra",))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.table,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"île": "category"}),
        lambda frame: pl.from_pandas(frame).cast({"île": pl.Categorical}),
    ],
)
def test_every_library_gives_the_same_pair(frame, convert, assert_same):
    assert_same(as_pair(frame[:25], convert(frame[25:])), as_pair(frame[:25], frame[25:]))


def test_series_and_arrays_match_by_position(rows_of):
    pair = as_pair(pd.Series([1.0, None], name="a"), pl.Series("b", [3, 4]))
    assert rows_of(pair.y).tolist() == [[3], [4]]
    pair = as_pair(np.array([[1, 2]]), pd.DataFrame({"u": [3], "v": [4]}))
    assert [column.name for column in pair.columns] == ["u", "v"]
    assert rows_of(pair.x).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="by position"):
        as_pair(np.ones(3), pd.DataFrame({"u": [3], "v": [4]}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": ["mas"]}, "did you mean 'mass'"),
        ({"columns": []}, "no column is left"),
        ({"groups": "île"}, "blank in"),
        ({"groups": "mass:day"}, "does not hold timestamps"),
        ({"groups": "mass:fortnight"}, "one of minute"),
        ({"groups": np.arange(60)}, "one array of labels for each sample"),
        ({"groups": (np.arange(60), np.arange(3))}, "60 rows of y"),
    ],
)
def test_a_bad_option_is_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        as_pair(frame, frame, **options)


def test_tables_without_rows_or_common_columns_are_refused(frame):
    with pytest.raises(ValueError, match="y has no rows"):
        as_pair(frame, frame[:0])
    with pytest.raises(ValueError, match=r"x has 'mass'.* y has 'other'"):
        as_pair(frame, pd.DataFrame({"other": [1]}))
    with pytest.raises(ValueError, match="the limit is 20,000"):
        as_pair(pa.table([pa.nulls(1)] * 20_001, list(map(str, range(20_001)))), frame)


def test_a_group_column_equals_its_labels_and_is_not_compared():
    x = pd.DataFrame({"school": [10, 9, 10], "score": [1.0, 2, 3]})
    y = pd.DataFrame({"school": [2.0, 10.0], "score": [4.0, 5]})
    for pair in as_pair(x, y, groups="School"), as_pair(x, y, groups=(x.school, y.school)):
        assert (groups_of(pair.x), groups_of(pair.y)) == ([2, 1, 2], [0, 2])
        assert pair.group_sizes.tolist() == [[0, 1, 2], [1, 0, 1]]
    assert as_pair(x, y, groups="school").columns == (Column("score"),)


def test_group_labels_too_large_for_a_float_stay_apart():
    x = pd.DataFrame({"who": [2**60, 2**60 + 1], "score": [1, 2]})
    assert groups_of(as_pair(x, x, groups="who").x) == [0, 1]


@pytest.mark.parametrize(
    "spell",
    [
        lambda time: time,
        lambda time: time.strftime("%d/%m/%Y %H:%M"),
        lambda time: time.strftime("%b %d, %Y %I:%M %p"),
        lambda time: time.tz_localize("UTC").tz_convert("Asia/Kolkata").astype(str),
        lambda time: time.as_unit("ms").astype("int64"),
    ],
)
def test_periods_and_times_agree_with_pandas(spell):
    time = pd.date_range("2024-01-03", periods=80, freq="7h")
    table = pd.DataFrame({"time": spell(time), "level": np.arange(80.0)})
    for period, code in ("day", "D"), ("week", "W"):
        pair = as_pair(table, table, groups=f"time:{period}")
        assert groups_of(pair.x) == pd.factorize(time.to_period(code))[0].tolist()
    pair = as_pair(table, table)
    assert pair.remarks.timestamps == ("time",)
    assert pair.y.times("time", np.array([0, 79])).tolist() == [t.timestamp() for t in time[::79]]


def test_dates_that_can_be_read_in_two_ways_are_not_guessed():
    table = pd.DataFrame({"when": ["01/02/2024", "03/04/2024"], "level": [1, 2]})
    assert as_pair(table, table).remarks.timestamps == ()
    with pytest.raises(ValueError, match="day or the month"):
        as_pair(table, table, groups="when:week")


def test_a_split_keeps_row_numbers_and_says_what_is_left_out(write, rows_of):
    path = write("arm,score\nb,1\na,2\n\n,\nc,3\na,4\nb,5\n")
    pair = split_pair(path, "ARM", values=["b", "a"])
    assert (pair.x.name, pair.columns) == ("arm = b", (Column("score"),))
    assert rows_of(pair.y).tolist() == [[2], [4]]
    assert pair.x.row_numbers(np.arange(2)).tolist() == [1, 7]
    assert pair.y.row_numbers(np.arange(2)).tolist() == [2, 6]
    assert "1 row(s) with another value" in pair.remarks.notes[0]
    with pytest.raises(ValueError, match="'a', 'b', 'c'; choose the two"):
        split_pair(path, "arm")
    with pytest.raises(ValueError, match="no value 'd'"):
        split_pair(path, "arm", values=["a", "d"])


def test_a_split_of_a_frame_equals_its_two_parts(frame, assert_same):
    parts = [part.drop(columns="alive") for _, part in frame.groupby("alive")]
    assert_same(split_pair(frame, "alive"), as_pair(*parts))


def test_a_split_ignores_letter_case_as_levels_do():
    pair = split_pair(pd.DataFrame({"sex": ["Male", "MALE", "Male", "Female"], "v": 1}), "sex")
    assert [(one.name, len(one)) for one in (pair.x, pair.y)] == [
        ("sex = Female", 1),
        ("sex = Male", 3),
    ]
