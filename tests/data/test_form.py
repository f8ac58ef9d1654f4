"""Tables go to rows of numbers, and back to their containers and to files."""

import csv

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from mercer.data.form import Form
from mercer.data.open import open_data
from mercer.data.write import write_table
from mercer.torch.screening import read_table


def there_and_back(data, **options):
    table = read_table(data, **options)
    return Form.from_json(table.form.to_json()).restore(table.values)


def test_a_pandas_frame_comes_back_with_its_names_and_types(frame):
    frame = frame.rename(columns={"count": 7, "mass": " Mass "}).assign(
        grade=pd.Categorical(["low", "high", None] * 20, ["low", "mid", "high"], ordered=True),
        code=pd.Categorical([3, 10] * 30),
        small=pd.array([1, None] * 30, "Int8"),
        single=np.float32(0.1),
        answer=["Yes", "No"] * 30,
        maybe=pd.array([True, None] * 30, "boolean"),
        time=pd.date_range("2020", periods=60, tz="Europe/Paris"),
    )
    pd.testing.assert_frame_equal(there_and_back(frame, include="time"), frame)


def test_other_containers_come_back(frame):
    polars = pl.from_pandas(frame).with_columns(grade=pl.lit("low", pl.Enum(["low", "high"])))
    assert_frame_equal(there_and_back(polars), polars)
    assert_frame_equal(there_and_back(narwhals.from_native(polars)), polars)
    assert there_and_back(pa.table(frame)).equals(pa.table(frame))
    pd.testing.assert_series_equal(there_and_back(frame.mass), frame.mass)
    vector = np.arange(5, dtype=np.uint8)
    np.testing.assert_array_equal(there_and_back(vector), vector, strict=True)


def test_new_values_are_rounded_to_what_the_column_can_hold():
    form = read_table(pd.DataFrame({"n": np.uint8([1, 2]), "c": ["a", "b"], "m": [3.0, None]})).form
    rows = form.restore(np.array([[-4, 0.4, 2.6], [300, 9, 1.2]]))
    assert rows.to_numpy().tolist() == [[0, "a", 3], [255, "b", 1]]


@pytest.mark.parametrize("name", ["b.csv", "b.tsv", "b.parquet"])
def test_a_file_is_written_back_with_the_same_values(tmp_path, frame, name):
    frame.to_csv(tmp_path / "a.csv", index=False)
    restored = there_and_back(tmp_path / "a.csv")
    assert restored.schema.types == [
        pa.float64(),
        pa.int64(),
        pa.string(),
        pa.bool_(),
        pa.duration("s"),
    ]
    write_table(restored, tmp_path / name)
    assert open_data([tmp_path / name]).columns == open_data([frame]).columns
    np.testing.assert_array_equal(open_data([tmp_path / name]).values, open_data([frame]).values)


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    frame = pd.DataFrame({"=A1": ["=1+1", "@SUM(A1)", "-x", "+"], "n": [-1, 2, 3, 4]})
    write_table(pa.table(frame), tmp_path / "a.csv")
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=A1", "'=1+1", "'@SUM(A1)", "'-x", "+"]
    assert rows[1][1] == "-1"
    assert open_data([tmp_path / "a.csv"]).columns == open_data([frame]).columns


def test_a_failed_write_leaves_the_old_file(write, tmp_path):
    path = write("old")
    with pytest.raises(ValueError, match=r"table\.csv"):
        write_table(pa.table({"a": [[1], [2]]}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_column_is_found_by_name_or_its_absence_explained():
    table = open_data(
        [pd.DataFrame({"id": range(9), "a": 1, "B": 2, "g": [0, 1, 1] * 3})], groups="g"
    )
    assert (table.schema.position(" b"), table.samples[0].load().groups.tolist()) == (
        1,
        [0, 1, 1] * 3,
    )
    with pytest.raises(ValueError, match="target names 'id', which is set aside"):
        table.schema.position("id", "target")
