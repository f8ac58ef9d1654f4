"""One table, array or path as numbers in memory, read by the same rules as a pair."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mercer.data.arrays import ArraySample
from mercer.data.choice import Choice, Wanted, find_key, keyed
from mercer.data.containers import as_frame, is_tabular
from mercer.data.groups import number_groups
from mercer.data.pair import array_samples
from mercer.data.sample import Column, Remarks, Sample
from mercer.inputs import Data, Floats, Integers

if TYPE_CHECKING:
    from mercer.data.form import Form


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of numbers, in which a blank is NaN."""

    values: Floats
    columns: tuple[Column, ...]
    groups: Integers | None
    remarks: Remarks
    data: Data = field(repr=False)
    sample: Sample = field(repr=False)

    @cached_property
    def form(self) -> "Form":
        """The way back to the kind of container that the rows came in."""
        from mercer.data.form import find_form

        return find_form(self.data, self.sample, self.values)

    def position(self, name: object, option: str = "column") -> int:
        """Where the column `name` is in `values`. `option` is what named it, for a message."""
        names = [column.name for column in self.columns] + [
            one.name for one in self.remarks.set_aside
        ]
        known = keyed(names)
        position = list(known).index(find_key(known, name, option))
        if position >= len(self.columns):
            reason = self.remarks.set_aside[position - len(self.columns)].reason
            raise ValueError(f"{option} names {name!r}, which is set aside: it is {reason}")
        return position


def as_table(
    data: Data,
    *,
    groups: Data = None,
    columns: Wanted | None = None,
    ignore: Wanted = (),
    include: Wanted = (),
    name: str = "table",
) -> Table:
    """Check an array, a table or a path, and describe its columns.

    `groups` is an array of labels, a column's name, or a timestamp column with a period.
    """
    column, labels = (groups, None) if isinstance(groups, str) else (None, groups)
    choice = Choice(columns, ignore, include, column)
    data = as_frame(data, name)
    arrays: list[ArraySample] = []
    if column is None and not is_tabular(data):
        arrays, described = array_samples([(name, data)], choice)
    sample: Sample
    if arrays and not arrays[0].has_long_integers():
        sample = arrays[0]
        values, numbers, remarks = sample.take(np.arange(len(sample))), None, Remarks()
    else:
        from mercer.data.reading import read_together
        from mercer.data.source import open_source

        reading = read_together([open_source(data, name)], choice)
        sample, loaded = reading.samples[0], reading.samples[0].load()
        values, numbers = loaded.rows, loaded.groups
        described, remarks = reading.columns, reading.remarks
    if labels is not None:
        [numbers], _ = number_groups([labels], [(name, len(values))])
    return Table(values, described, numbers, remarks, data, sample)
