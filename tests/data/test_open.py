import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mercer.cli import main
from mercer.data.open import open_data
from mercer.schema.schema import Column


def groups_of(sample):
    return np.concatenate(list(sample.map(lambda batch: batch.groups))).tolist()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("other", [np.ones((3, 2)), pd.DataFrame(np.ones((3, 2)))])
def test_nan_in_an_array_names_sample_row_and_column(bad, other):
    y = np.zeros((40_000, 2))
    y[39_000, 1] = bad
    with pytest.raises(ValueError, match=r"y has .* row 39000, column 1"):
        open_data([other, y])


def test_an_ignored_column_of_an_array_may_hold_nan(rows_of):
    x = np.array([[np.nan, 1.0, 2.0]] * 3)
    pair = open_data([x, x], ignore=[0])
    assert pair.columns == (Column("1"), Column("2"))
    assert rows_of(pair.samples[0]).tolist() == [[1, 2]] * 3
    with pytest.raises(ValueError, match="columns names 3"):
        open_data([x, x], columns=[3])


def test_npy_files_and_maps_give_their_rows(tmp_path, rng, rows_of):
    x = rng.normal(size=(70_000, 2)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    changed = np.load(tmp_path / "x.npy", mmap_mode="c")
    changed[5] = 7
    pair = open_data([tmp_path / "x.npy", changed])
    np.testing.assert_array_equal(rows_of(pair.samples[0]), x)
    np.testing.assert_array_equal(pair.samples[0].take(np.arange(0, 70_000, 9)), x[::9])
    assert rows_of(pair.samples[1])[5].tolist() == [7, 7]
    assert pair.samples[0].take(np.arange(1)).dtype == np.float32


def test_the_values_of_a_frame_are_those_worked_out_by_hand(rows_of):
    x = pd.DataFrame({"n": [1.5, None], "c": ["b", None], "b": [True, False]})
    y = pd.DataFrame({" B ": ["no", "YES"], "C": ["a", "c"], "N": ["2", "NA"], "extra": [1, 2]})
    pair = open_data([x, y])
    levels = ("a", "b", "c")
    assert pair.columns == (Column("n"), Column("c", "category", levels), Column("b", "boolean"))
    np.testing.assert_array_equal(rows_of(pair.samples[0]), [[1.5, 1, 1], [np.nan, np.nan, 0]])
    np.testing.assert_array_equal(rows_of(pair.samples[1]), [[2, 0, 0], [np.nan, 2, 1]])
    assert (pair.unmatched[0], pair.unmatched[1]) == ((), ("extra",))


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
    assert_same(open_data([frame[:25], convert(frame[25:])]), open_data([frame[:25], frame[25:]]))


def test_series_and_arrays_match_by_position(rows_of):
    pair = open_data([pd.Series([1.0, None], name="a"), pl.Series("b", [3, 4])])
    assert rows_of(pair.samples[1]).tolist() == [[3], [4]]
    pair = open_data([np.array([[1, 2]]), pd.DataFrame({"u": [3], "v": [4]})])
    assert [column.name for column in pair.columns] == ["u", "v"]
    assert rows_of(pair.samples[0]).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="by position"):
        open_data([np.ones(3), pd.DataFrame({"u": [3], "v": [4]})])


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
        open_data([frame, frame], **options)


def test_tables_without_rows_or_common_columns_are_refused(frame):
    with pytest.raises(ValueError, match="y has no rows"):
        open_data([frame, frame[:0]])
    with pytest.raises(ValueError, match=r"x has 'mass'.* y has 'other'"):
        open_data([frame, pd.DataFrame({"other": [1]})])
    with pytest.raises(ValueError, match="the limit is 20,000"):
        open_data([pa.table([pa.nulls(1)] * 20_001, list(map(str, range(20_001)))), frame])


def test_a_group_column_equals_its_labels_and_is_not_compared():
    x = pd.DataFrame({"school": [10, 9, 10], "score": [1.0, 2, 3]})
    y = pd.DataFrame({"school": [2.0, 10.0], "score": [4.0, 5]})
    for pair in open_data([x, y], groups="School"), open_data([x, y], groups=(x.school, y.school)):
        assert (groups_of(pair.samples[0]), groups_of(pair.samples[1])) == ([2, 1, 2], [0, 2])
        assert pair.group_sizes.tolist() == [[0, 1, 2], [1, 0, 1]]
    assert open_data([x, y], groups="school").columns == (Column("score"),)


def test_group_labels_too_large_for_a_float_stay_apart():
    x = pd.DataFrame({"who": [2**60, 2**60 + 1], "score": [1, 2]})
    assert groups_of(open_data([x, x], groups="who").samples[0]) == [0, 1]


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
        pair = open_data([table, table], groups=f"time:{period}")
        assert groups_of(pair.samples[0]) == pd.factorize(time.to_period(code))[0].tolist()
    pair = open_data([table, table])
    assert [rule.column.name for rule in pair.schema.keys] == ["time"]
    assert pair.samples[1].keyed().take(np.array([0, 79]))[:, -1].tolist() == [
        t.timestamp() for t in time[::79]
    ]


def test_dates_that_can_be_read_in_two_ways_are_not_guessed():
    table = pd.DataFrame({"when": ["01/02/2024", "03/04/2024"], "level": [1, 2]})
    assert not open_data([table, table]).schema.keys
    with pytest.raises(ValueError, match="day or the month"):
        open_data([table, table], groups="when:week")


def test_a_split_keeps_row_numbers_and_says_what_is_left_out(write, rows_of):
    path = write("arm,score\nb,1\na,2\n\n,\nc,3\na,4\nb,5\n")
    pair = open_data([path], split_by="ARM", split_values=["b", "a"])
    assert (pair.samples[0].name, pair.columns) == ("arm = b", (Column("score"),))
    assert rows_of(pair.samples[1]).tolist() == [[2], [4]]
    assert pair.samples[0].row_numbers(np.arange(2)).tolist() == [1, 7]
    assert pair.samples[1].row_numbers(np.arange(2)).tolist() == [2, 6]
    assert "1 row(s) with another value" in pair.notes[0]
    with pytest.raises(ValueError, match="'a', 'b', 'c'; choose the two"):
        open_data([path], split_by="arm")
    with pytest.raises(ValueError, match="no value 'd'"):
        open_data([path], split_by="arm", split_values=["a", "d"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,,2\n3,NA,4\n", "'arm' is blank in every row; a split needs two values"),
        ("1,a,2\n3,,4\n", "'arm' has 1 value(s), 'a'; a split needs two"),
        ("", "table.csv has no rows"),
    ],
)
def test_a_split_by_too_few_values_says_what_the_column_holds(write, capsys, rows, message):
    assert main(["compare", str(write(f"u,arm,v\n{rows}")), "--split-by", "arm"]) == 2
    assert message in capsys.readouterr().err


def test_a_split_of_a_frame_equals_its_two_parts(frame, assert_same):
    parts = [part.drop(columns="alive") for _, part in frame.groupby("alive")]
    assert_same(open_data([frame], split_by="alive"), open_data(parts))


def test_a_split_ignores_letter_case_as_levels_do():
    pair = open_data(
        [pd.DataFrame({"sex": ["Male", "MALE", "Male", "Female"], "v": 1})], split_by="sex"
    )
    assert [(one.name, len(one)) for one in (pair.samples[0], pair.samples[1])] == [
        ("sex = Female", 1),
        ("sex = Male", 3),
    ]


def test_three_tables_share_one_schema_and_each_names_what_another_lacks():
    tables = [
        pd.DataFrame({"v": [1.0, 2.0], "kind": ["a", "b"], "w": [3, 4]}),
        pd.DataFrame({"KIND": ["c"], "v": [5.0]}),
        pd.DataFrame({"w": [6], "kind": ["a"], "v": [7.0], "extra": [8]}),
    ]
    data = open_data(tables, names="xyz")
    assert data.columns == (Column("v"), Column("kind", "category", ("a", "b", "c")))
    assert data.values.tolist() == [[1, 0], [2, 1], [5, 2], [7, 0]]
    assert data.unmatched == (("w",), (), ("w", "extra"))
