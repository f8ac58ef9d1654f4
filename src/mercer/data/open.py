"""The one way in: arrays, tables or paths of any kind, to a Dataset."""

from collections import deque
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mercer.data.arrays import open_arrays, open_tensors
from mercer.data.sample import Dataset
from mercer.inputs import Integers, Labels, TableLike, is_dask, is_frame, is_tensor, on_accelerator
from mercer.readers.cells import as_label, forget_cells
from mercer.readers.paths import FORMATS, SharedPath, file_suffix, is_array_file, is_path
from mercer.readers.selection import Keep, Selection, Wanted
lazy from mercer.data.cluster import open_on_workers
lazy from mercer.data.tables import open_tables
lazy from mercer.readers.arrow import from_columns
lazy from mercer.readers.source import open_source
lazy from mercer.schema.groups import find_grouping, number_labels


def open_data(
    inputs: Sequence[TableLike],
    *,
    names: Sequence[str] = ("x", "y"),
    groups: Labels | None = None,
    time: str | bool | None = None,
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
    time
        The column that orders the rows, or True for their own order.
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
    clock = time if isinstance(time, str) else None
    selection = Selection(columns, ignore, include, column, keep, split_by, split_values, clock)
    given = zip(names[: len(inputs)], inputs, strict=True)
    named = [(name, as_frame(one, name)) for name, one in given]
    are_arrays = column is clock is split_by is None and not any(is_tabular(x) for _, x in named)
    if are_arrays and place == "device" and on_accelerator(*inputs):
        data = open_tensors(named)
    elif place != "memory" and any(is_dask(one) or isinstance(one, SharedPath) for one in inputs):
        data = open_on_workers(named, selection, are_arrays=are_arrays)
    elif are_arrays and (arrays := open_arrays(named, selection)):
        data = arrays
    else:
        # Arrays do not wait for Arrow to load.
        data = open_tables([open_source(one, name) for name, one in named], selection)
    data = replace(data, time=time or False)
    return data if labels is None else _with_groups(data, labels)


def column_labels(data: Any, name: str, column: str, option: str) -> Integers:
    """The group numbers that one column of a table gives. `option` named it, for a message."""
    sources = [open_source(data, name)]
    grouping, _ = number_labels(sources, find_grouping(sources, column, option), option)
    numbers = [grouping(columns) for columns, _ in sources[0].pieces([grouping.key])]
    return np.concatenate([np.empty(0, np.int64), *numbers])


def _with_groups(data: Dataset, labels: Any) -> Dataset:
    samples: Sequence[Any] = data.samples
    numbers, sizes = number_groups(labels, [(sample.name, len(sample)) for sample in samples])
    grouped = (replace(sample, groups=own) for sample, own in zip(samples, numbers, strict=True))
    return replace(data, samples=tuple(grouped), group_sizes=sizes)


def is_tabular(data: object) -> bool:
    """Whether `data` is a table or its files, and not a plain array."""
    return not is_array_file(data) if is_path(data) else is_frame(data)


def as_frame(data: Any, name: str) -> Any:
    """`from_containers`, but a list of file names is refused, and not read as labels."""
    if isinstance(data, list | tuple) and data and isinstance(data[0], str) and _is_file(data[0]):
        raise TypeError(f"{name} is a list of files; give their folder, or a pattern such as *.csv")
    return from_containers(data, name)


def from_containers(data: Any, name: str) -> Any:
    """A dict of columns, a list of dicts, or cells with text among them, as an Arrow table.

    One column of cells becomes an Arrow array, and anything else is left as it is.
    """
    kind = getattr(getattr(data, "dtype", None), "kind", "")
    if kind in ("O", "U", "T") and not (is_frame(data) or is_dask(data)):
        data = np.asanyarray(data)  # such as the `values` of a pandas column of labels
    is_list, is_series = isinstance(data, list | tuple | deque) and len(data) > 0, False
    if is_list and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(chain.from_iterable(data))
        data = {key: [row.get(key) for row in data] for key in keys}
    elif isinstance(data, np.ndarray) and data.dtype.names:
        data = {key: data[key] for key in data.dtype.names}
    elif (is_list or isinstance(data, np.ndarray)) and _has_text(data):
        cells = np.asarray(data, object)
        data = {0: cells} if cells.ndim == 1 else dict(enumerate(cells.T))
        is_series = cells.ndim == 1
    if not isinstance(data, Mapping):
        return data
    # Arrays do not wait for Arrow to load.
    table = from_columns(data, name)
    return table[0] if is_series else table


def _has_text(cells: Any) -> bool:
    if isinstance(cells, np.ndarray):
        kind = cells.dtype.kind if cells.ndim else ""
        return kind in ("U", "T") or (kind == "O" and _has_text(cells.tolist()))
    kinds = set(map(type, cells))
    if all(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        return any(map(_has_text, cells)) and len(set(map(len, cells))) == 1
    return any(issubclass(kind, str) for kind in kinds)


def _is_file(text: str) -> bool:
    return len(text) < 250 and file_suffix(Path(text)) in FORMATS and Path(text).is_file()


def number_groups(
    labels: Sequence[Any], rows: Sequence[tuple[str, int]], option: str = "groups"
) -> tuple[list[Integers], Integers]:
    """Each row's group number, and each group's size in each sample (samples × groups).

    `rows` gives the samples' names and lengths. Numbers follow the sorted labels, not the rows.
    `option` is what gave the labels, for a message.
    """
    if not isinstance(labels, Sized) or len(labels) != len(rows):
        raise ValueError(
            "groups must be a column's name, or one array of labels for each sample, "
            "as in groups=(labels_x, labels_y)"
        )
    arrays = [_label_array(one, *sample, option) for one, sample in zip(labels, rows, strict=True)]
    if len({"f" if array.dtype.kind in "biuf" else array.dtype.kind for array in arrays}) > 1:
        arrays = [np.array([as_label(str(one)) for one in array]) for array in arrays]
        forget_cells()
    distinct, numbers = np.unique(np.concatenate(arrays), return_inverse=True)
    parts = np.split(numbers, np.cumsum([len(array) for array in arrays])[:-1])
    return list(parts), np.stack([np.bincount(part, minlength=len(distinct)) for part in parts])


def _label_array(labels: Any, name: str, rows: int, option: str) -> NDArray[Any]:
    if is_dask(labels):
        raise TypeError(
            f"the {option} of {name} are a Dask collection; name their column, or compute them"
        )
    array = np.asarray(labels.cpu() if is_tensor(labels) else labels)
    if array.shape != (rows,):
        raise ValueError(
            f"{option} needs one label for each of the {rows:,} rows of {name}, "
            f"but has shape {array.shape}"
        )
    if array.dtype == object:
        # pandas' NA answers a comparison with NA, and NaN is not equal to itself.
        blank = np.array([one is None or str(one == one) != "True" for one in array], dtype=bool)
        array = np.array([one if np.isscalar(one) else str(one) for one in array])
    else:
        blank = array != array
    if blank.any():
        raise ValueError(
            f"{option} has no label for row {blank.argmax()} of {name}; fill it in or drop that row"
        )
    return array
