import narwhals
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mercer import split_bags

PUPILS = {"school": ["b", "a", "b", "c"], "mark": [1, 2, 3, 4], "sector": ["x", "y", "x", "x"]}
TABLES = [pd.DataFrame, pl.DataFrame, pa.table, lambda data: pd.DataFrame(data, dtype="category")]


@pytest.mark.parametrize("make", TABLES)
def test_bags_keep_their_rows_order_and_their_kind_of_table(make):
    bags, names, y = split_bags(make(PUPILS), "school", target="sector")
    assert [narwhals.from_native(bag).rows() for bag in bags] == [[(1,), (3,)], [(2,)], [(4,)]]
    assert (list(names), list(y)) == (["b", "a", "c"], ["x", "y", "x"])
    assert type(bags[0]) is type(make(PUPILS))


@pytest.mark.parametrize("make", TABLES)
@pytest.mark.parametrize("keys", [["a", None], [1.0, float("nan")]])
def test_a_blank_name_is_refused_and_not_dropped(make, keys):
    with pytest.raises(ValueError, match="'school' is blank at row 1"):
        split_bags(make({"school": keys, "mark": [1, 2]}), "school")


def test_a_target_must_be_constant_in_each_bag():
    with pytest.raises(ValueError, match="'mark' has several values where 'school' is 'b'"):
        split_bags(pd.DataFrame(PUPILS), "school", target="mark")


def test_an_unknown_column_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"by is 'class'.*'school', 'mark'"):
        split_bags(pd.DataFrame(PUPILS), "class")
