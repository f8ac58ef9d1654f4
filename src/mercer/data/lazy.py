"""Dask arrays and DataFrames as Dask arrays of whole rows, checked where they are stored.

Importing this module does not import Dask.
"""

# mypy: allow-untyped-calls
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
lazy from dask.array import from_array
lazy from dask.dataframe.dispatch import make_meta, meta_nonempty

from mercer.inputs import (
    Floats,
    Names,
    as_matrix,
    as_rows,
    check_digits,
    check_finite,
    check_row_count,
    check_same_width,
    column_names,
    first_column_names,
    float_width,
    is_dask,
    is_frame,
)
from mercer.runtime.cluster import reduce_on_workers, total

type Lazy = Any
"""A Dask array, cut into blocks of whole rows, whose lengths are known."""

BLOCK_CELLS = 1 << 23
"""Rows that are not in Dask's partitions already are cut into blocks of this size."""


def stand_in(data: Any) -> Any:
    """What a Dask collection computes to, without the rows. Anything else is left as it is."""
    if not is_dask(data):
        return data
    if not is_frame(data):
        known = data.copy().compute_chunk_sizes() if np.isnan(data.shape[1:]).any() else data
        return np.empty((0, *known.shape[1:]) if data.ndim else (), data.dtype)
    return make_meta(data)


def lazy_matrix(data: Any, name: str, *, columns: Names = None) -> Lazy:
    """`as_matrix` of a Dask collection. Lengths that are not known take a pass to find."""
    convert = partial(as_matrix, name=name, columns=columns)
    matrix: Lazy
    if not is_frame(data):
        convert(stand_in(data))  # refuses a wrong type or shape before any work is done
        matrix = data[:, None] if data.ndim == 1 else data.copy()
    else:
        matrix = data.map_partitions(convert, meta=convert(meta_nonempty(stand_in(data)))[:0])
    if np.isnan(matrix.shape).any():
        matrix.compute_chunk_sizes()
    return matrix.rechunk({1: -1}) if matrix.numblocks[1] > 1 else matrix


def lazy_rows(data: Any, name: str, *, minimum: int = 1, columns: Names = None) -> Lazy:
    """`as_rows` of anything, as a Dask array. A block is checked whenever it is computed."""
    if not is_dask(data):
        rows = as_rows(data, name, minimum=minimum, columns=columns)
        return from_array(rows, (block_rows(rows.shape[1]), -1), name=False)
    matrix, names = lazy_matrix(data, name, columns=columns), column_names(stand_in(data))
    check_row_count(len(matrix), name, minimum)
    dtype, lengths, names = float_width(matrix), matrix.chunks[0], names and (columns or names)

    def checked(block: Any, block_id: Any = None) -> Floats:
        rows = as_matrix(block, name)
        check_length(len(rows), lengths[block_id[0]], name)
        check_finite(rows, name, columns=names, start=sum(lengths[: block_id[0]]))
        check_digits(rows, name)
        return np.ascontiguousarray(rows, dtype=dtype)

    return matrix.map_blocks(checked, meta=np.empty((0, 0), dtype))


def lazy_samples(*, minimum: int = 1, **samples: Any) -> list[Lazy]:
    """`as_samples`, as Dask arrays."""
    columns = first_column_names(*map(stand_in, samples.values()))
    rows = [lazy_rows(one, name, minimum=minimum, columns=columns) for name, one in samples.items()]
    check_same_width(dict(zip(samples, rows, strict=True)))
    return [sample.astype(np.result_type(*(one.dtype for one in rows))) for sample in rows]


def blocks(*arrays: Lazy) -> Iterator[tuple[Any, ...]]:
    """The blocks that have rows, as `Delayed`, with the same rows of each further array."""
    lengths = arrays[0].chunks[0]
    cut = [array.rechunk({0: lengths}).to_delayed().ravel() for array in arrays]
    return (tuple(block) for length, *block in zip(lengths, *cut, strict=True) if length)


def sum_blocks[T](function: Callable[..., T | None], *arrays: Lazy) -> T | None:
    """`function` of each of the `blocks`, added up on the workers. None stands for no term."""

    def add(terms: Iterable[T | None]) -> T | None:
        present = [term for term in terms if term is not None]
        return total(present) if present else None

    return reduce_on_workers(function, blocks(*arrays), add)


def block_rows(width: int) -> int:
    """How many rows of this many columns make a block."""
    return max(1, BLOCK_CELLS // width)


def check_length(rows: int, expected: int, name: str) -> None:
    """Refuse a partition that is not the same on every pass."""
    if rows != expected:
        raise ValueError(
            f"a partition of {name} changed while it was read, from {expected:,} rows to "
            f"{rows:,}; if it is computed at random, persist it first"
        )
