import json

import duckdb
import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mercer
from mercer.data.open import open_data
from mercer.torch.screening import read_table

NESTED = [
    {"n": 1, "user": {"age": 30, "home": {"to\"w'n": "Ayr"}}},
    {"n": 2, "user": {"age": 41}},
    {"n": 3, "user": None},
]


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("series"),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_dict(),
        lambda frame: frame.to_records(index=False),
        lambda frame: pl.from_pandas(frame).to_dict(),
    ],
)
def test_pythons_own_containers_are_tables(frame, convert, assert_same):
    assert_same(open_data([convert(frame), frame]), open_data([frame, frame]))


@pytest.mark.parametrize(
    "convert",
    [
        pd.Index,
        pl.Series,
        pa.array,
        lambda cells: pa.chunked_array([cells]),
        lambda cells: pa.record_batch({"a": cells}),
        lambda cells: duckdb.connect().from_arrow(pa.table({"a": cells})),
        lambda cells: narwhals.from_native(pd.DataFrame({"a": cells})),
        lambda cells: narwhals.from_native(pl.Series("a", cells), series_only=True),
    ],
)
def test_a_blank_is_a_value_in_any_frame_or_column(convert):
    np.testing.assert_array_equal(open_data([convert([1.5, None])]).values, [[1.5], [np.nan]])


def test_a_key_that_a_record_lacks_is_blank():
    np.testing.assert_array_equal(
        open_data([[{"a": 1}, {"b": 2}]]).values, [[1, np.nan], [np.nan, 2]]
    )


@pytest.mark.parametrize(
    "wrap", [list, tuple, np.array, pd.Categorical, lambda one: np.array(one, object)]
)
def test_words_are_a_category(wrap):
    a, b = wrap(["cat"] * 30 + ["dog"] * 10), wrap(["cat"] * 10 + ["dog"] * 30)
    result = mercer.compare(a, b, n_resamples=99, rng=0)
    assert "“dog” 25% → 75%" in result.columns[0].description
    assert mercer.two_sample_test(a, pd.Series(b, name="pet"), rng=0).pvalue == 0.001


def test_rows_may_mix_words_and_numbers():
    table = open_data([[("cat", 1.5), ("dog", None), (None, 2)]])
    np.testing.assert_array_equal(table.values, [[0, 1.5], [1, np.nan], [np.nan, 2]])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": [1, 2], "b": [1]}, "column 'b' of x has 1 cell"),
        ({"a": 1}, "column 'a' of x must be a sequence"),
        ({"a": "text"}, "must be a sequence"),
        ({"a": np.ones((3, 2))}, "must be a sequence"),
        ({}, "has no columns"),
        (pl.LazyFrame({"a": [1]}), "x is a lazy table"),
        ([["a", 1], ["b"]], "all of one length"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        open_data([data])


def test_a_list_of_files_is_not_taken_for_words(write):
    with pytest.raises(TypeError, match="list of files"):
        open_data([[str(write("a\n1\n"))] * 3])


@pytest.mark.parametrize("way", ["records", "pandas", "polars", "a.jsonl", "a.json", "a.parquet"])
def test_each_key_of_a_nested_record_is_a_column(tmp_path, write, way):
    pd.DataFrame(NESTED).to_parquet(tmp_path / "a.parquet")
    write("\n".join(map(json.dumps, NESTED)), "a.jsonl")
    write(json.dumps(NESTED), "a.json")
    frames = {"records": NESTED, "pandas": pd.DataFrame(NESTED), "polars": pl.DataFrame(NESTED)}
    data = frames.get(way, tmp_path / way)
    table = open_data([data])
    assert [column.name for column in table.columns] == ["n", "user.age", "user.home.to\"w'n"]
    np.testing.assert_array_equal(table.values, [[1, 30, 0], [2, 41, np.nan], [3, np.nan, np.nan]])
    assert len(read_table(data).form.restore(table.values)) == 3
    assert [column.name for column in open_data([data], ignore="user").columns] == ["n"]


def test_a_map_is_not_spread_over_columns(write):
    lines = (json.dumps({"n": n, "seen": {f"key{n}": 1}}) for n in range(300))
    [aside] = open_data([write("\n".join(lines), "a.jsonl")]).schema.set_aside
    assert aside.name == "seen"


def test_a_key_that_a_whole_part_lacks_is_blank(tmp_path, write):
    write('{"a": {"b": 1}}', "1.jsonl")
    write('{"a": {"b": 2, "c": 3}}', "2.jsonl")
    np.testing.assert_array_equal(open_data([tmp_path]).values, [[1, np.nan], [2, 3]])


def test_cells_with_labels_are_matched_by_them():
    table = open_data([{"a": {"p": 1, "q": 2}, "b": {"q": 20, "r": 30, "p": 10}}])
    np.testing.assert_array_equal(table.values, [[1, 10], [2, 20], [np.nan, 30]])


@pytest.mark.parametrize("way", ["records", "a.jsonl", "a.parquet"])
def test_a_column_outranks_a_key_of_the_same_name(tmp_path, write, way):
    rows = [{"user": {"age": 30 + n, "pets": n}, "user.age": 5 + n} for n in range(2)]
    pd.DataFrame(rows).to_parquet(tmp_path / "a.parquet")
    write("\n".join(map(json.dumps, rows)), "a.jsonl")
    table = open_data([rows if way == "records" else tmp_path / way])
    assert [column.name for column in table.columns] == ["user.pets", "user.age"]
    np.testing.assert_array_equal(table.values, [[0, 5], [1, 6]])


def test_records_whose_keys_differ_in_case_are_left_whole(write):
    lines = (json.dumps({"a": {"n": n, "headers": {"hH"[n % 2]: n}}}) for n in range(30))
    table = open_data([write("\n".join(lines), "a.jsonl")])
    assert table.values[:, 0].tolist() == list(range(30))
    assert [one.name for one in table.schema.set_aside] == ["a.headers"]


def test_arrows_views_of_text_are_text(assert_same):
    frame = pl.DataFrame({"side": ["a", "b"] * 6, "price": ["$1", None, "$3"] * 4})
    frame = frame.with_columns(pet=pl.Series(["cat", "dog", None] * 4, dtype=pl.Categorical))
    assert_same(open_data([pa.table(frame)], split_by="side"), open_data([frame], split_by="side"))
