"""A variable of a test, in any container, as a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mercer.data.open import open_data
from mercer.data.sample import Dataset
from mercer.inputs import (
    Data,
    Floats,
    check_row_count,
    column_key,
    column_names,
    is_frame,
    is_table,
)
from mercer.readers.selection import Keep
from mercer.schema.schema import Column


class Variable(NamedTuple):
    """Rows of numbers, in which a blank is NaN, and what each column means."""

    values: Floats
    columns: Sequence[Column]


def as_variables(
    x: Data, y: Data, minimum: int, *, labels: Sequence[str] = ()
) -> tuple[Dataset, Dataset]:
    """Both sides, without the columns that hold `labels`.

    A timestamp counts as a number, unless both sides have it: then it is the rows' key.
    """

    def read(data: Data, name: str, other: Data) -> Dataset:
        def keep(column: str, is_timestamp: bool) -> bool:
            return is_timestamp and not has_column(other, column)

        ignore = [one for one in labels if has_column(data, one)]
        return as_variable(data, name, minimum, keep, ignore)

    return read(x, "x", y), read(y, "y", x)


def has_column(data: Data, name: str) -> bool:
    """Whether `data` is a table with this column."""
    return column_key(name) in map(column_key, column_names(data) or ())


def as_variable(
    data: Data, name: str, minimum: int, keep: Keep, ignore: Sequence[str] = ()
) -> Dataset:
    """Numbers, labels or a mixed table, in memory. A column that is alone is never set aside."""
    if is_frame(data) and not is_table(data):
        from mercer.readers.frames import to_arrow

        data = to_arrow(data, name).rename_columns([name])
    skipped = set(map(column_key, ignore))
    names = [one for one in column_names(data) or () if column_key(one) not in skipped]
    alone = names if len(names) == 1 else []
    read = open_data([data], names=[name], ignore=ignore, include=alone, keep=keep, place="memory")
    check_row_count(len(read.values), name, minimum)
    return read


def varying(values: Floats, columns: Sequence[Column]) -> Variable:
    """The columns that have more than one value, a blank being one."""
    blank = np.isnan(values)
    kept = np.flatnonzero(((values != values[0]) & ~(blank & blank[0])).any(axis=0))
    own = values if len(kept) == len(columns) else values[:, kept]
    return Variable(own, [columns[index] for index in kept.tolist()])
