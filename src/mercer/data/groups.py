"""Labels of rows that belong together, as group numbers."""

from collections.abc import Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mercer.data.cells import as_label
from mercer.inputs import Data, Integers, is_dask


def number_groups(
    labels: Sequence[Data], rows: Sequence[tuple[str, int]]
) -> tuple[list[Integers], Integers]:
    """Each row's group number, and each group's size in each sample (samples × groups).

    `rows` gives the samples' names and lengths. Numbers follow the sorted labels, not the rows.
    """
    if not isinstance(labels, Sized) or len(labels) != len(rows):
        raise ValueError(
            "groups must be a column's name, or one array of labels for each sample, "
            "as in groups=(labels_x, labels_y)"
        )
    arrays = [_checked(one, *sample) for one, sample in zip(labels, rows, strict=True)]
    if len({"f" if array.dtype.kind in "biuf" else array.dtype.kind for array in arrays}) > 1:
        arrays = [np.array([as_label(str(one)) for one in array]) for array in arrays]
    distinct, numbers = np.unique(np.concatenate(arrays), return_inverse=True)
    parts = np.split(numbers, np.cumsum([len(array) for array in arrays])[:-1])
    return list(parts), np.stack([np.bincount(part, minlength=len(distinct)) for part in parts])


def with_groups(
    samples: list[Any], labels: Data, sizes: Integers | None
) -> tuple[list[Any], Integers | None]:
    """The samples with the groups of `labels`, and the groups' sizes; without labels, as given."""
    if labels is None:
        return samples, sizes
    numbers, sizes = number_groups(labels, [(sample.name, len(sample)) for sample in samples])
    return [replace(sample, groups=n) for sample, n in zip(samples, numbers, strict=True)], sizes


def _checked(labels: Data, name: str, rows: int) -> NDArray[Any]:
    if is_dask(labels):
        raise TypeError(
            f"the groups of {name} are a Dask collection; name their column, or compute them"
        )
    array = np.asarray(labels.cpu() if hasattr(labels, "detach") else labels)
    if array.shape != (rows,):
        raise ValueError(
            f"groups needs one label for each of the {rows:,} rows of {name}, "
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
            f"groups has no label for row {blank.argmax()} of {name}; fill it in or drop that row"
        )
    return array
