"""The one way in: arrays, tables or paths of any kind, to a Dataset."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from mercer.data.arrays import open_arrays, open_tensors
from mercer.data.labels import number_groups
from mercer.data.sample import Dataset
from mercer.engine.resident import on_accelerator
from mercer.inputs import Integers, Labels, TableLike, is_dask
from mercer.readers.containers import as_frame, is_tabular
from mercer.readers.paths import SharedPath
from mercer.readers.selection import Keep, Selection, Wanted


def open_data(
    inputs: Sequence[TableLike],
    *,
    names: Sequence[str] = ("x", "y"),
    groups: Labels | None = None,
    columns: Wanted | None = None,
    ignore: Wanted = (),
    include: Wanted = (),
    keep: Keep | None = None,
    split_by: str | None = None,
    split_values: Sequence[object] | None = None,
    place: Literal["any", "memory", "device"] = "any",
) -> Dataset:
    """Check the inputs, and read them all by the same rules.

    Parameters
    ----------
    names
        What a message calls each input. A file goes by its path.
    groups
        One array of labels for each sample, a column's name, or a timestamp column with a period,
        as in "time:day".
    columns, ignore, include, keep
        See `Selection`.
    split_by, split_values
        The samples are the rows of the one input that have each of two values in this column. The
        values may be left out if there are only two; they are then taken in sorted order.
    place
        Where the caller can work on the rows. With "any", Dask's rows stay with its workers;
        with "device", tensors also stay on their accelerator; with "memory", neither does.
    """
    column, labels = (groups, None) if isinstance(groups, str) else (None, groups)
    selection = Selection(columns, ignore, include, column, keep)
    given = zip(names[: len(inputs)], inputs, strict=True)
    named = [(name, as_frame(one, name)) for name, one in given]
    is_spread = place != "memory" and any(map(_is_spread, inputs))
    data = None
    if column is None and split_by is None and not any(is_tabular(one) for _, one in named):
        if place == "device" and on_accelerator(*inputs):
            data = open_tensors(named)
        elif is_spread:
            from mercer.data.cluster import open_spread_arrays

            data = open_spread_arrays(named, selection)
        else:
            data = open_arrays(named, selection)
    if data is None:
        data = _open_tables(named, selection, split_by, split_values, is_spread)
    return data if labels is None else _with_groups(data, labels)


def column_labels(data: Any, name: str, column: str, option: str) -> Integers:
    """The group numbers that one column of a table gives. `option` named it, for a message."""
    from mercer.readers.source import open_source
    from mercer.schema.groups import find_grouping, number_labels

    sources = [open_source(data, name)]
    grouping, _ = number_labels(sources, find_grouping(sources, column, option), option)
    numbers = [grouping(columns) for columns, _ in sources[0].pieces([grouping.key])]
    return np.concatenate([np.empty(0, np.int64), *numbers])


def _open_tables(
    inputs: Sequence[tuple[str, Any]],
    selection: Selection,
    split_by: str | None,
    split_values: Sequence[object] | None,
    is_spread: bool,
) -> Dataset:
    # Arrays do not wait for Arrow to load, nor tables for Dask.
    from mercer.data.stream import open_tables
    from mercer.readers.source import open_source
    from mercer.schema.groups import split_source

    if is_spread:
        from mercer.data.cluster import leave_to_workers, open_shards
    sources = [
        open_shards(one, name) if is_spread and _is_spread(one) else open_source(one, name)
        for name, one in inputs
    ]
    notes: list[str] = []
    if split_by is not None:
        sources, notes = split_source(*sources, by=split_by, values=split_values)
    data = open_tables(sources, selection, notes)
    return replace(data, samples=tuple(map(leave_to_workers, data.samples))) if is_spread else data


def _with_groups(data: Dataset, labels: Any) -> Dataset:
    samples: Sequence[Any] = data.samples
    numbers, sizes = number_groups(labels, [(sample.name, len(sample)) for sample in samples])
    grouped = (replace(sample, groups=own) for sample, own in zip(samples, numbers, strict=True))
    return replace(data, samples=tuple(grouped), group_sizes=sizes)


def _is_spread(data: object) -> bool:
    return is_dask(data) or isinstance(data, SharedPath)
