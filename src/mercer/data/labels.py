"""Labels of rows that belong together, as group numbers."""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Integers, is_dask, is_tensor
from mercer.readers.cells import as_label, forget_cells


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
