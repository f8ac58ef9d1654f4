"""The checks that public functions run once, so that the layers below can trust their input."""

import os
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import narwhals
lazy import pyarrow
lazy from narwhals import dependencies as nw

type Floats = NDArray[np.floating[Any]]
type Integers = NDArray[np.integer[Any]]


class Frame(Protocol):
    """A pandas, Polars, Arrow or Dask table."""

    @property
    def columns(self) -> Any: ...


type Numbers = ArrayLike | Frame
"""Rows of numbers: an array, a tensor, nested lists, or a table whose columns are numeric."""
type TableLike = Numbers | os.PathLike[str] | Mapping[Any, Any] | Sequence[Any]
"""Also a mixed table: a frame, a dict of columns, a list of records, or the path of its files."""
type Labels = ArrayLike | Frame | Sequence[Any]
"""A label for each row, or the name of the column that holds them."""
type Seed = int | np.random.Generator | np.random.SeedSequence | None
type Names = tuple[str, ...] | None

# Squares of larger numbers, summed over columns, overflow float64.
LARGEST = 1e150
EXACT = 2**53
"""From here on, a float cannot hold every whole number."""
# NumPy reads these tensors' memory in place, and its engine is the quicker one there.
HOSTS = ("cpu",)
PLAIN = (np.ndarray, str, os.PathLike, list, tuple, dict, int, float, type(None))
"""Inputs that are known not to be frames without loading narwhals."""


def as_rows(data: object, name: str, *, minimum: int = 1, columns: Names = None) -> Floats:
    """`data` as a finite, C-ordered float matrix. A table's columns are put in `columns`' order."""
    rows = as_matrix(data, name, columns=columns)
    check_row_count(len(rows), name, minimum)
    check_finite(rows, name, columns=(names := column_names(data)) and (columns or names))
    check_digits(rows, name)
    return np.ascontiguousarray(rows, dtype=float_width(rows))


def as_samples(*, minimum: int = 1, **samples: object) -> list[Floats]:
    """Several samples as rows with the same columns and float width."""
    columns = first_column_names(*samples.values())
    rows = [as_rows(data, name, minimum=minimum, columns=columns) for name, data in samples.items()]
    check_same_width(dict(zip(samples, rows, strict=True)))
    converted = all(str(getattr(one, "dtype", "")) != "float64" for one in samples.values())
    if converted and all(one.itemsize == 8 and np.abs(one).max() >= EXACT for one in rows):
        whole = [as_matrix(data, name) for name, data in samples.items()]
        check_digits(np.concatenate(whole), " and ".join(samples))
    dtype = np.result_type(*rows)
    return [sample.astype(dtype, copy=False) for sample in rows]


def as_matrix(data: Any, name: str, *, columns: Names = None) -> NDArray[Any]:
    """`data` as a 2-D array of numbers, copied only if need be. Masked entries become NaN."""
    if is_lazy(data):
        kind, verb = ("Dask", "compute") if is_dask(data) else ("lazy", "collect")
        raise TypeError(f"{name} is a {kind} table, and is needed in memory; {verb} it first")
    if isinstance(data, str | os.PathLike):
        raise TypeError(
            f"{name} must be rows of numbers, not a path or a text; read the file first"
        )
    if _is_instance(data, "scipy.sparse", "sparray", "spmatrix"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if is_table(data):
        data = _table_to_array(data, name, columns)
    elif is_tensor(data):
        tensor = data.detach().cpu()
        data = (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    try:
        array = np.asarray(data)
        if (is_mixed := array.dtype == object) and not any(
            isinstance(cell, str) for cell in array.flat
        ):
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be rows of numbers, all of one length: {error}") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not values of type {array.dtype}")
    if isinstance(data, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(data), np.nan, array)
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{name} has {array.ndim} dimensions; give a vector, or a matrix with one row per "
            "observation, as in array.reshape(len(array), -1)"
        )
    if array.ndim == 2 and array.shape[1] == 0:
        raise ValueError(f"{name} has no columns")
    array = array[:, None] if array.ndim == 1 else array
    if array.dtype.kind == "f" and (is_mixed or isinstance(data, list | tuple)):
        _check_rounding(
            array, lambda at: np.array(data, object).reshape(array.shape)[:, at].tolist(), name
        )
    return array


def float_width(array: NDArray[Any]) -> type[np.floating[Any]]:
    """Float32 for input that came in single or half precision, otherwise float64."""
    return np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64


def check_finite(
    rows: NDArray[Any], name: str, *, columns: Sequence[str | int] | None = None, start: int = 0
) -> None:
    """Refuse NaN, infinity and numbers too large to square, naming the first one's place."""
    if rows.dtype.kind != "f" or rows.size == 0:
        return
    if float(rows.min()) >= -LARGEST and float(rows.max()) <= LARGEST:
        return
    row, column = np.argwhere(~(np.abs(rows) <= np.float64(LARGEST)))[0]
    value = rows[row, column]
    place = f"row {start + row}, column {repr(columns[column]) if columns else column}"
    if np.isfinite(value):
        raise ValueError(f"{name} has {value:g} at {place}; rescale it to under {LARGEST:g}")
    what = "a missing value (NaN)" if np.isnan(value) else "an infinite value"
    raise ValueError(f"{name} has {what} at {place}; drop that row or fill the value in")


def check_digits(rows: NDArray[Any], name: str) -> None:
    """Refuse whole numbers that would no longer differ as floats."""
    if rows.dtype.kind in "iu":
        _check_rounding(rows, lambda at: rows[:, at].tolist(), name)


def floats_would_merge(exact: Collection[object], rounded: NDArray[Any]) -> bool:
    """Whether rounding to float64 made different numbers equal.

    Up to 1% may merge: a few near ties, as among nanosecond timestamps, do no harm.
    """
    return len(np.unique(rounded.astype(np.float64))) < 0.99 * len(set(exact))


def _check_rounding(rows: NDArray[Any], exact: Callable[[int], list[Any]], name: str) -> None:
    """`exact` gives a column's cells as they came."""
    is_long = (rows.max(axis=0, initial=0) >= EXACT) | (rows.min(axis=0, initial=0) <= -EXACT)
    for at in np.flatnonzero(is_long).tolist():
        if floats_would_merge(exact(at), rows[:, at]):
            raise ValueError(
                f"column {at} of {name} has whole numbers that differ only in digits that a float "
                "cannot hold; subtract the smallest of them first, from every sample"
            )


def check_row_count(rows: int, name: str, minimum: int) -> None:
    """Refuse a sample with too few rows."""
    if rows < minimum:
        raise ValueError(f"{name} has {rows} row(s), and needs at least {minimum}")


def check_same_width(samples: Mapping[str, Any]) -> None:
    """Refuse samples whose numbers of columns differ."""
    if len({rows.shape[1] for rows in samples.values()}) > 1:
        widths = ", ".join(f"{name} has {rows.shape[1]}" for name, rows in samples.items())
        raise ValueError(f"the samples need the same number of columns, but {widths}")


def check_choice(value: object, name: str, choices: Collection[str]) -> None:
    """Refuse an option that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_count(value: object, name: str, *, minimum: int = 1, maximum: int | None = None) -> None:
    """Refuse an option that is not a whole number in range."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    if maximum is not None and value > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, not {value:,}")


def as_number(value: object, name: str, *, above: float = 0.0, below: float = np.inf) -> float:
    """An option as a float strictly between two limits."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not above < float(value) < below:
        limit = "finite" if below == np.inf else f"below {below:g}"
        raise ValueError(f"{name} must be above {above:g} and {limit}, not {value}")
    return float(value)


def as_generator(rng: Seed, name: str = "rng") -> np.random.Generator:
    """A seed or a generator as a generator."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{name} must be a whole number from 0, a NumPy generator or None, not {rng!r}"
        ) from error


def is_table(data: object) -> bool:
    """Whether `data` is a pandas, Polars or Arrow table or the like, in memory or lazy."""
    return _frame_kind(data) in ("table", "lazy")


def is_frame(data: object) -> bool:
    """Whether `data` is a table or one column of a table, in which a blank is a value."""
    return _frame_kind(data) is not None


def is_lazy(data: object) -> bool:
    """Whether `data` is a frame whose rows are yet to be computed or collected."""
    return _frame_kind(data) == "lazy"


def is_tensor(data: object) -> bool:
    """Whether `data` is a PyTorch tensor. It never imports PyTorch."""
    return _is_instance(data, "torch", "Tensor")


def on_accelerator(*samples: Any) -> bool:
    """Whether every sample is a tensor on a device that NumPy cannot read."""
    return all(is_tensor(one) and one.device.type not in HOSTS for one in samples)


def is_dask(data: object) -> bool:
    """Whether `data` is a Dask array, DataFrame or Series. It never imports Dask."""
    is_array = _is_instance(data, "dask.array", "Array")
    return is_array or _is_instance(data, "dask.dataframe", "DataFrame", "Series")


def _frame_kind(data: object) -> Literal["table", "lazy", "series"] | None:
    if isinstance(data, PLAIN) or is_tensor(data) or _is_instance(data, "dask.array", "Array"):
        return None
    # Narwhals does not know Arrow's record batches and arrays, or Dask's Series.
    if _is_arrow_table(data):
        return "table"
    if _is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return "series"
    if nw.is_into_dataframe(data):
        return "table"
    if nw.is_into_series(data) or nw.is_pandas_like_index(data):
        return "series"
    if is_dask(data) or nw.is_narwhals_lazyframe(data) or nw.is_polars_lazyframe(data):
        return "lazy"
    if nw.is_pyspark_dataframe(data) or nw.is_pyspark_connect_dataframe(data):
        return "lazy"
    return "table" if _is_query(data) else None


def _is_query(data: object) -> bool:
    """Whether `data` runs a query when Arrow asks for its rows."""
    return _is_instance(data, "duckdb", "DuckDBPyRelation") or _is_instance(data, "ibis", "Table")


def _is_arrow_table(data: object) -> bool:
    return _is_instance(data, "pyarrow", "Table", "RecordBatch")


def _is_instance(data: object, module: str, *classes: str) -> bool:
    """`isinstance` with no import: a library that is not loaded has made no instances."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(
        data, tuple(getattr(loaded, one, ()) for one in classes)
    )


def column_names(data: Any) -> Names:
    """A table's column names; None for anything else."""
    if _is_arrow_table(data):
        return tuple(data.column_names)
    return tuple(map(str, data.columns)) if is_table(data) else None


def first_column_names(*samples: object) -> Names:
    """The column names of the first table among `samples`."""
    return next(filter(None, map(column_names, samples)), None)


def column_key(name: object) -> str:
    """What must be equal for two columns to be the same one."""
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def _table_to_array(table: Any, name: str, columns: Names) -> NDArray[Any]:
    table = narwhals.to_native(table, pass_through=True)
    if _is_instance(table, "pyarrow", "RecordBatch") or _is_query(table):
        table = pyarrow.table(table)
    names = column_names(table) or ()
    order = column_positions(names, columns or names, name)
    # Narwhals spends long on each column, so it sees only the first of each type.
    types = list(table.schema.types if _is_arrow_table(table) else table.dtypes)
    firsts = sorted({kind: at for at, kind in reversed(list(enumerate(types)))}.values())
    is_pandas = narwhals.dependencies.is_pandas_like_dataframe(table)
    typical = narwhals.from_native(table.iloc[:, firsts] if is_pandas else table, eager_only=True)
    schema = (typical if is_pandas else typical.select([names[at] for at in firsts])).schema
    for column, dtype in schema.items():
        if len(table) and not (dtype.is_numeric() or dtype == narwhals.Boolean):
            raise TypeError(
                f"column {column!r} of {name} is not numeric ({dtype}); select the numeric "
                "columns or encode it; compare and the adaptive tests take mixed tables"
            )
    width = np.float32 if set(schema.values()) == {narwhals.Float32()} else np.float64
    given = table
    if narwhals.Int128() in schema.values():  # which NumPy lacks
        table = typical.select(narwhals.all().cast(narwhals.Float64)).to_native()
    array = table.to_numpy(width, na_value=np.nan) if is_pandas else np.asarray(table)
    array = np.asarray(array, width)
    if any(dtype.is_integer() or dtype.is_decimal() for dtype in schema.values()):
        _check_rounding(
            array, lambda at: narwhals.from_native(given, eager_only=True)[:, at].to_list(), name
        )
    return array if order == sorted(order) else array[:, order]


def column_positions(names: Sequence[str], wanted: Sequence[str], name: str) -> list[int]:
    """Where each `wanted` column is among `names`, the columns of the table called `name`."""
    if repeated := [column for column, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{name} has more than one column named {repeated[0]!r}; rename one")
    if names == wanted:
        return list(range(len(names)))
    # Names that differ only in case or spaces are told apart by their exact spelling.
    are_distinct = all(len(set(map(column_key, one))) == len(one) for one in (names, wanted))
    key = column_key if are_distinct else str
    position = {key(column): index for index, column in enumerate(names)}
    wanted_keys = set(map(key, wanted))
    missing = [column for column in wanted if key(column) not in position]
    extra = [column for column in names if key(column) not in wanted_keys]
    if missing or extra:
        raise ValueError(
            f"columns are matched by name, but {name} lacks {missing} and adds {extra}; "
            "select the same columns in each table"
        )
    return [position[key(column)] for column in wanted]
