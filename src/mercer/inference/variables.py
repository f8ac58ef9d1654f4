"""The variables of an independence test, from any container to a Dataset each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mercer.data.open import column_labels, from_containers, number_groups, open_data
from mercer.data.sample import Dataset
from mercer.embedding.estimators import check_paired
from mercer.inputs import (
    Floats,
    Integers,
    check_row_count,
    column_key,
    column_names,
    is_frame,
    is_table,
    is_tensor,
)
from mercer.schema.schema import Column
from mercer.structure.keys import FEWEST_NAMED
from mercer.structure.pairings import Pairing
from mercer.structure.result import Kind
from mercer.structure.sorting import is_clock
from mercer.structure.variables import PairedRows, Tie
lazy from mercer.readers.arrow import to_arrow
lazy from mercer.schema.kinds import suggests_unit


class Variables(NamedTuple):
    """x, y and any z; each option's labels, as numbers; and what may tie the rows."""

    data: list[Dataset]
    labels: list[Integers | None]
    time: str | bool

    @property
    def sides(self) -> Integers:
        """For each of x's columns 0, then for each of y's 1."""
        return np.repeat([0, 1], [len(one.columns) for one in self.data[:2]])

    def keys(self, table: PairedRows, pairings: Sequence[Pairing]) -> list[list[int]]:
        """For x and for y, its columns that label the groups of `pairings`, or the rows of both."""
        x, y = (one.schema.names for one in self.data[:2])
        used, shared = table.keys_of(pairings), {tie.name for tie in table.ties} & {*x} & {*y}
        each = [
            [at for at, name in enumerate(own) if name in shared or start + at in used]
            for own, start in [(x, 0), (y, len(x))]
        ]
        return [
            keys if len(keys) < len(own) else [] for keys, own in zip(each, (x, y), strict=True)
        ]


def open_variables(
    x: Any, y: Any, z: Any = None, *, minimum: int, time: str | bool | None = None, **labels: Any
) -> Variables:
    """Variables of at least `minimum` rows.

    Labels and `time` may name a column of x or y, which is then left out. A timestamp counts as a
    number, unless x and y both have it: then it is the rows' key. No column of z is set aside.
    """
    x, y, z = map(from_containers, (x, y, z), "xyz", strict=True)
    named = [one for one in labels.values() if isinstance(one, str)]
    labels = {option: _look_up(one, option, x, y) for option, one in labels.items()}
    if isinstance(time, str) and not any(_has_column(one, time) for one in (x, y, z)):
        raise ValueError(
            f"time names {time!r}, which no variable has as a table's column; add it to x, or "
            "sort the rows by it and pass time=True"
        )
    data = {
        "x": _open(x, "x", minimum, y, named, time),
        "y": _open(y, "y", minimum, x, named, time),
    }
    if not _is_empty(z):
        data["z"] = _open(z, "z", minimum)
    check_paired(**{name: one.values for name, one in data.items()})
    rows = len(data["x"].values)
    numbers = [_numbers(one, option, rows) for option, one in labels.items()]
    return Variables(list(data.values()), numbers, time or False)


def paired_rows(data: Sequence[Dataset], time: str | bool, tested: int = 2) -> PairedRows:
    """The variables' columns side by side, and their keys. Those after `tested` are only given."""
    values = np.hstack([one.values for one in data]) if len(data) > 1 else data[0].values
    columns, ties, start = [column for one in data for column in one.columns], {}, 0
    for at, one in enumerate(data):
        if rules := one.schema.keys:
            for rule, keys in zip(rules, one.keys.T, strict=False):
                kind: Kind = "identifier" if rule.is_identifier else "time"
                ties[column_key(rule.column.name)] = Tie(kind, rule.column.name, keys)
        for index, column in enumerate(one.columns, start):
            own, key = values[:, index], column_key(column.name)
            if isinstance(time, str) and key == column_key(time):
                if column.kind in ("category", "boolean"):
                    raise ValueError(
                        f"time names {time!r}, which holds neither timestamps nor numbers"
                    )
                ties.setdefault(key, Tie("time", column.name, own, index))
            elif one.schema.rules and is_clock(column, own):
                ties.setdefault(key, Tie("time", column.name, own, index))
            elif at < tested and _names_units(one, column, own):
                ties[key] = Tie("identifier", column.name, own, index)
        start += len(one.columns)
    if time:
        clock = (
            Tie("time", None, np.arange(len(values), dtype=float))
            if time is True
            else ties[column_key(time)]
        )
        ties = {key: one for key, one in ties.items() if one.kind != "time"} | {"": clock}
    return PairedRows(values, columns, list(ties.values()), bool(time))


def _names_units(data: Dataset, column: Column, values: Floats) -> bool:
    if not data.schema.rules or len(data.columns) < 2 or column.name in data.schema.chosen:
        return False
    return suggests_unit(column.name) and FEWEST_NAMED <= len(np.unique(values)) <= len(values) / 2


def without(data: Dataset, keys: Sequence[int]) -> tuple[Floats, list[Column]]:
    """A variable's values and columns, less those at `keys`."""
    kept = [index for index in range(len(data.columns)) if index not in keys]
    return data.values[:, kept] if keys else data.values, [data.columns[index] for index in kept]


def varying(values: Floats, columns: Sequence[Column]) -> tuple[Floats, list[Column]]:
    """The columns that have more than one value, a blank being one."""
    blank = np.isnan(values)
    kept = np.flatnonzero(((values != values[0]) & ~(blank & blank[0])).any(axis=0))
    own = values if len(kept) == len(columns) else values[:, kept]
    return own, [columns[index] for index in kept.tolist()]


def cell_numbers(*columns: Floats | Integers) -> Integers:
    """A number from 0 for each distinct row of these columns. A blank is a value."""
    cells = np.unique(columns[0], return_inverse=True)[1]
    for column in columns[1:]:
        if cells.max() < len(cells) - 1:
            codes = cell_numbers(column)
            cells = np.unique(cells * (codes.max() + 1) + codes, return_inverse=True)[1]
    return cells


def _open(
    data: Any,
    name: str,
    minimum: int,
    other: Any = None,
    labels: Sequence[str] = (),
    time: str | bool | None = None,
) -> Dataset:
    """One variable, in memory. A column that is alone is never set aside."""

    def keep(column: str, is_timestamp: bool) -> bool:
        return name == "z" or (is_timestamp and not _has_column(other, column))

    ignore = [one for one in labels if _has_column(data, one)]
    clock = time if isinstance(time, str) and _has_column(data, time) else None
    if is_frame(data) and not is_table(data):
        data = to_arrow(data, name).rename_columns([name])
    skipped = set(map(column_key, [*ignore, *filter(None, [clock])]))
    names = [one for one in column_names(data) or () if column_key(one) not in skipped]
    alone = names if len(names) == 1 else []
    choice: dict[str, Any] = {"ignore": ignore, "include": alone, "keep": keep, "time": clock}
    read = open_data([data], names=[name], place="memory", **choice)
    check_row_count(len(read.values), name, minimum)
    return read


def _look_up(labels: Any, option: str, x: Any, y: Any) -> Any:
    """The labels as given, or those in the column that they name."""
    if not isinstance(labels, str):
        return labels
    for name, data in ("x", x), ("y", y):
        if _has_column(data, labels):
            return column_labels(data, name, labels, option)
    raise ValueError(
        f"{option} names {labels!r}, which is a column of neither x nor y; "
        f"pass a label for each row, as in table[{labels!r}]"
    )


def _numbers(labels: Any, option: str, rows: int) -> Integers | None:
    """Each row's label as a number. Several columns of labels count together."""
    if labels is None:
        return None
    cells = np.asarray(labels.cpu() if is_tensor(labels) else labels)
    columns = cells.T if cells.ndim == 2 else [cells]
    numbers = [number_groups([one], [("x", rows)], option)[0][0] for one in columns]
    return cell_numbers(*numbers) if numbers else np.zeros(rows, np.intp)


def _has_column(data: Any, name: str) -> bool:
    return column_key(name) in map(column_key, column_names(data) or ())


def _is_empty(z: Any) -> bool:
    if isinstance(z, list | tuple):
        return not z or all(isinstance(row, list | tuple) and not row for row in z)
    return z is None or 0 in getattr(z, "shape", ())
