import subprocess
import sys
from datetime import date
from decimal import Decimal

import duckdb
import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import mercer

FUNCTIONS = [mercer.mmd2, mercer.mmd_test, mercer.mmd2_interval, mercer.witness, mercer.Gaussian()]


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, np.ma.masked])
def test_a_missing_value_is_named_by_sample_row_and_column(function, bad, rng):
    y = np.ma.array(rng.normal(size=(9, 3)))
    y[7, 2] = bad
    with pytest.raises(ValueError, match=r"y has .* at row 7, column 2"):
        function(rng.normal(size=(9, 3)), y)


@pytest.mark.parametrize("rows", [0, 1])
def test_too_few_rows_state_the_minimum(rows):
    with pytest.raises(ValueError, match="needs at least 2"):
        mercer.mmd_test(np.zeros((rows, 2)), np.ones((5, 2)))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((4, 3)), "same number of columns"),
        (np.zeros((4, 2, 2)), "3 dimensions"),
        ([[1, 2], [3]], "all of one length"),
        ([["a", "b"], ["c", "d"]], "real numbers"),
        (np.ones((4, 2), complex), "real numbers"),
        (sparse.csr_array(np.ones((4, 2))), "sparse matrix"),
        (sparse.eye(2), "sparse matrix"),
        ("rows.csv", "read the file first"),
        (pd.DataFrame({"a": [1, 2], "b": ["u", "v"]}), "column 'b' of x is not numeric"),
    ],
)
def test_bad_input_names_its_cause(x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mercer.mmd2(x, np.ones((4, 2)))


def test_arrays_and_lists_load_neither_narwhals_nor_arrow():
    script = """
import sys, numpy, mercer
x, y = numpy.random.default_rng(0).normal(size=(2, 50, 2))
mercer.mmd2(x, y.tolist())
mercer.two_sample_test(x, y.tolist(), n_resamples=99)
print({"narwhals", "pyarrow"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.filterwarnings("ignore::polars.exceptions.PerformanceWarning")
def test_a_lazy_table_is_to_be_collected():
    with pytest.raises(TypeError, match="collect it first"):
        mercer.mmd2(pl.LazyFrame({"a": [1, 2]}), [1, 2])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_match_columns_by_name(table, rng):
    x, y = rng.normal([0, 5], size=(2, 30, 2))
    first, second = table({"a": x[:, 0], "b": x[:, 1]}), table({" B": y[:, 1], "a": y[:, 0]})
    assert mercer.mmd2(first, second) == pytest.approx(mercer.mmd2(x, y))
    kernel = mercer.Gaussian(1.0)
    gap = mercer.embed(first, kernel) - mercer.embed(second, kernel)
    assert gap.norm() ** 2 == pytest.approx(mercer.mmd2(x, y, kernel=kernel, estimator="biased"))
    with pytest.raises(ValueError, match=r"lacks \['b'\] and adds \['c'\]"):
        mercer.mmd2(first, table({"a": y[:, 0], "c": y[:, 1]}))


def test_layout_does_not_matter_and_input_is_left_alone(rng):
    x, y = rng.normal(size=(2, 60, 6))
    x.flags.writeable = y.flags.writeable = False
    expected = mercer.mmd2(x[::2, ::2].copy(), y[:, ::2].copy())
    assert mercer.mmd2(x[::2, ::2], np.asfortranarray(y[:, ::2])) == expected
    assert mercer.mmd2(x[::2, ::2].astype(">f8"), y[:, ::2].tolist()) == expected


@pytest.mark.parametrize(("rng", "error"), [("7", TypeError), (0.5, TypeError), (-1, ValueError)])
def test_a_bad_seed_is_named(rng, error):
    with pytest.raises(error, match="rng must be a whole number"):
        mercer.mmd_test([0, 1], [2, 3], rng=rng)


def test_polars_widest_integers_are_numbers():
    table = pl.DataFrame({"a": pl.Series([1, 2**70], dtype=pl.Int128)})
    np.testing.assert_array_equal(mercer.embed(table).rows, [[1], [2.0**70]])


@pytest.mark.parametrize(
    "convert", [lambda table: table.to_pandas(), pl.from_arrow, lambda table: table]
)
def test_a_table_may_mix_kinds_of_number(convert):
    columns = {
        "flag": [True, False, True],
        "small": pa.array([1, 2, 200], pa.uint8()),
        "large": [2**40 + 1, -1, 5],
        "single": pa.array([0.5, 1.5, 2], pa.float32()),
        "price": [Decimal("1.25"), Decimal("2.50"), Decimal(3)],
    }
    if isinstance(convert(pa.table(columns)), pd.DataFrame):
        del columns["price"]  # objects there
    want = np.array([np.array(pa.array(cells).to_pylist(), float) for cells in columns.values()]).T
    np.testing.assert_array_equal(mercer.embed(convert(pa.table(columns))).rows, want)
    for cells in [1, None, 2], [True, None, False]:
        with pytest.raises((TypeError, ValueError), match="'other'"):
            mercer.embed(convert(pa.table(columns | {"other": cells})))
    for cells in (
        ["1", "2", "3"],
        [date(2020, 1, 1)] * 3,
        pa.array([1, 2, 1]).cast("str").dictionary_encode(),
    ):
        with pytest.raises(TypeError, match="column 'other' of x is not numeric"):
            mercer.embed(convert(pa.table(columns | {"other": cells})))


@pytest.mark.parametrize("kind", ["Int64", "Float32", "boolean", "double[pyarrow]"])
def test_a_nullable_column_of_pandas_names_its_blank(kind):
    table = pd.DataFrame({0: [0.5, 1.5, 2.5], 1: pd.array([1, 0, None], kind)})
    np.testing.assert_array_equal(mercer.embed(table[:2]).rows, [[0.5, 1], [1.5, 0]])
    with pytest.raises(ValueError, match="row 2, column '1'"):
        mercer.embed(table)


def test_a_missing_column_is_not_filled_by_its_namesake():
    x = pd.DataFrame(np.eye(3), columns=["a", "A", "b"])
    with pytest.raises(ValueError, match=r"y lacks \['A'\]"):
        mercer.mmd2(x, x[["b", "a"]])


@pytest.mark.parametrize(
    "container",
    [
        pa.record_batch,
        lambda x: duckdb.from_arrow(pa.table(x)),
        lambda x: narwhals.from_dict(x, backend="polars"),
    ],
    ids=["record batch", "DuckDB", "narwhals"],
)
def test_every_kind_of_table_gives_its_numbers(container):
    x = {"a": [1.0, 2.0, 4.0], "b": [0.0, 5.0, 1.0]}
    assert mercer.embed(container(x)).rows.T.tolist() == list(x.values())


@pytest.mark.parametrize("container", [list, pd.Series, lambda x: np.array(x, np.uint64)])
def test_integers_that_merge_only_across_samples_are_refused(container):
    with pytest.raises(ValueError, match="x and y has whole numbers"):
        mercer.mmd2(container([2**60] * 3), container([2**60 + 1] * 3), kernel=mercer.Delta())


def test_an_array_beside_a_table_is_not_given_its_names():
    with pytest.raises(ValueError, match="row 0, column 2"):
        mercer.mmd2(pd.DataFrame(np.eye(2)), [[0, 0, np.nan], [1, 1, 1]])
