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
    selection = Selection(columns, ignore, include, column, keep, split_by, split_values)
    given = zip(names[: len(inputs)], inputs, strict=True)
    named = [(name, as_frame(one, name)) for name, one in given]
    are_arrays = column is None and split_by is None and not any(is_tabular(x) for _, x in named)
    if are_arrays and place == "device" and on_accelerator(*inputs):
        data = open_tensors(named)
    elif place != "memory" and any(is_dask(one) or isinstance(one, SharedPath) for one in inputs):
        from mercer.data.cluster import open_on_workers

        data = open_on_workers(named, selection, are_arrays=are_arrays)
    elif are_arrays and (arrays := open_arrays(named, selection)):
        data = arrays
    else:
        # Arrays do not wait for Arrow to load.
        from mercer.data.stream import open_tables
        from mercer.readers.source import open_source

        data = open_tables([open_source(one, name) for name, one in named], selection)
    return data if labels is None else _with_groups(data, labels)


def column_labels(data: Any, name: str, column: str, option: str) -> Integers:
    """The group numbers that one column of a table gives. `option` named it, for a message."""
    from mercer.readers.source import open_source
    from mercer.schema.groups import find_grouping, number_labels

    sources = [open_source(data, name)]
    grouping, _ = number_labels(sources, find_grouping(sources, column, option), option)
    numbers = [grouping(columns) for columns, _ in sources[0].pieces([grouping.key])]
    return np.concatenate([np.empty(0, np.int64), *numbers])


def _with_groups(data: Dataset, labels: Any) -> Dataset:
    samples: Sequence[Any] = data.samples
    numbers, sizes = number_groups(labels, [(sample.name, len(sample)) for sample in samples])
    grouped = (replace(sample, groups=own) for sample, own in zip(samples, numbers, strict=True))
    return replace(data, samples=tuple(grouped), group_sizes=sizes)
