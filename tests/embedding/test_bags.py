import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mercer import pairwise_mmd2, split_bags
from mercer.embedding.bags import as_bags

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


@pytest.mark.parametrize(
    ("table", "by", "message"),
    [
        (pd.DataFrame(PUPILS), ["school", "sector"], "by must be the name of one column"),
        (pd.DataFrame(PUPILS), pd.Series(PUPILS["school"]), "by must be the name of one column"),
        (pl.LazyFrame(PUPILS), "school", "in memory, not LazyFrame"),
        (PUPILS, "school", "in memory, not dict"),
    ],
)
def test_arguments_of_the_wrong_kind_are_named(table, by, message):
    with pytest.raises(TypeError, match=message):
        split_bags(table, by)


def test_a_groupby_is_pointed_to_split_bags():
    with pytest.raises(TypeError, match="split_bags"):
        pairwise_mmd2(pd.DataFrame(PUPILS).groupby("school"))


@pytest.mark.parametrize("make", TABLES[:3])
@pytest.mark.parametrize(
    "last", [{"a": [3], "b": [False]}, {"b": [False], "a": [3]}, {"a": [3.0], "B": [0]}]
)
def test_tables_are_joined_by_name_whatever_their_types(make, last):
    bags = as_bags([make({"a": [1, 2], "b": [True, False]}), make(last)], columns=("b", "a"))
    assert (bags.rows.tolist(), bags.edges.tolist()) == ([[1, 1], [0, 2], [0, 3]], [0, 2, 3])


@pytest.mark.parametrize("make", [*TABLES[:3], lambda data: np.array(data["a"])])
@pytest.mark.parametrize(("values", "message"), [([1, np.nan], "at row 1"), ([], "0 row")])
def test_a_fault_is_placed_in_its_own_bag(make, values, message):
    with pytest.raises(ValueError, match=rf"bags\[1\] has .*{message}"):
        pairwise_mmd2([make({"a": np.ones(3)}), make({"a": np.array(values, float)})])
