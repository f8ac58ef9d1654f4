"""A variable of a test, in any container, as a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mercer.data.arrays import is_frame
from mercer.data.sample import Column
from mercer.data.table import Table, as_table
from mercer.inputs import Data, Floats, check_row_count, column_key, column_names, is_table


class Variable(NamedTuple):
    """Rows of numbers, in which a blank is NaN, and what each column means."""

    values: Floats
    columns: Sequence[Column]


def as_variables(
    x: Data, y: Data, minimum: int, *, labels: Sequence[str] = ()
) -> tuple[Table, Table]:
    """Both sides, without the columns that hold `labels`.

    A timestamp counts as a number, unless both sides have it: then it is the rows' key.
    """

    def read(data: Data, name: str, other: Data) -> Table:
        ignore = [one for one in labels if has_column(data, one)]
        table = as_variable(data, name, minimum, ignore=ignore)
        clocks = [one for one in table.remarks.timestamps if not has_column(other, one)]
        return as_table(data, ignore=ignore, include=clocks, name=name) if clocks else table

    return read(x, "x", y), read(y, "y", x)


def has_column(data: Data, name: str) -> bool:
    """Whether `data` is a table with this column."""
    return column_key(name) in map(column_key, column_names(data) or ())


def as_variable(
    data: Data, name: str, minimum: int, *, ignore: Sequence[str] = (), whole: bool = False
) -> Table:
    """Numbers, labels or a mixed table. No column is set aside if it is alone, or with `whole`."""
    if is_frame(data) and not is_table(data):
        from mercer.data.frames import to_arrow

        data = to_arrow(data, name).rename_columns([name])
    skipped = set(map(column_key, ignore))
    names = [one for one in column_names(data) or () if column_key(one) not in skipped]
    kept = names if whole or len(names) == 1 else []
    table = as_table(data, ignore=ignore, include=kept, name=name)
    if whole and (missed := [one.name for one in table.remarks.set_aside]):
        table = as_table(data, include=missed, name=name)  # a file's names are not known before
    check_row_count(len(table.values), name, minimum)
    return table


def varying(values: Floats, columns: Sequence[Column]) -> Variable:
    """The columns that have more than one value, a blank being one."""
    blank = np.isnan(values)
    kept = np.flatnonzero(((values != values[0]) & ~(blank & blank[0])).any(axis=0))
    own = values if len(kept) == len(columns) else values[:, kept]
    return Variable(own, [columns[index] for index in kept.tolist()])
