"""Two inputs of any kind as a pair of samples with the same columns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mercer.data.arrays import ArraySample
from mercer.data.choice import Choice, Wanted, find_keys
from mercer.data.containers import as_frame, is_tabular
from mercer.data.groups import with_groups
from mercer.data.paths import SharedPath, is_path, load_array
from mercer.data.sample import Column, Pair
from mercer.inputs import Data, as_matrix, check_same_width, float_width, is_dask

if TYPE_CHECKING:
    from mercer.data.source import Source


def as_pair(
    x: Data,
    y: Data,
    *,
    groups: Data = None,
    columns: Wanted | None = None,
    ignore: Wanted = (),
    include: Wanted = (),
    names: tuple[str, str] = ("x", "y"),
) -> Pair:
    """Check two arrays, tables or paths, and describe their columns.

    `groups` is a pair of label arrays, a column's name, or a timestamp column with a period, as in
    "time:day". `names` are the arguments', for messages; a file goes by its path.
    """
    column, labels = (groups, None) if isinstance(groups, str) else (None, groups)
    choice = Choice(columns, ignore, include, column)
    x, y = as_frame(x, names[0]), as_frame(y, names[1])
    if column is None and not any(map(is_tabular, (x, y))):
        read = array_samples
        if _is_spread(x) or _is_spread(y):
            from mercer.data.cluster import cluster_arrays as read
        samples, described = read(list(zip(names, (x, y), strict=True)), choice)
        if not any(isinstance(one, ArraySample) and one.has_long_integers() for one in samples):
            samples, sizes = with_groups(samples, labels, None)
            return Pair(samples[0], samples[1], described, sizes)
    # Arrays do not wait for Arrow to load.
    from mercer.data.pairing import pair_sources

    return pair_sources(_open(x, names[0]), _open(y, names[1]), choice, labels)


def split_pair(
    table: Data,
    by: str,
    *,
    values: Sequence[object] | None = None,
    groups: str | None = None,
    columns: Wanted | None = None,
    ignore: Wanted = (),
    include: Wanted = (),
    name: str = "table",
) -> Pair:
    """The rows of one table that have each of two `values` in the column `by`.

    `values` may be left out if there are only two; they are then taken in sorted order.
    """
    from mercer.data.pairing import pair_sources, split_source

    if not isinstance(groups, str | None):
        raise TypeError("groups must be a column's name when one table is split")
    x, y, notes = split_source(_open(as_frame(table, name), name), by, values)
    return pair_sources(x, y, Choice(columns, ignore, include, groups), notes=notes)


def array_samples(
    inputs: Sequence[tuple[str, Data]], choice: Choice
) -> tuple[list[ArraySample], tuple[Column, ...]]:
    """Named arrays or .npy files as checked samples, with columns called "0", "1" and so on."""
    names = [str(data) if is_path(data) else name for name, data in inputs]
    arrays = [load_array(data) if is_path(data) else as_matrix(data, name) for name, data in inputs]
    check_same_width(dict(zip(names, arrays, strict=True)))
    every = {str(place): str(place) for place in range(arrays[0].shape[1])}
    wanted = every if choice.columns is None else find_keys(every, choice.columns, "columns")
    ignored = find_keys(every, choice.ignore, "ignore")
    keys = [key for key in wanted if key not in ignored]
    if not keys:
        raise ValueError("no column is left to read")
    kept = None if keys == list(every) else list(map(int, keys))
    dtype = np.result_type(*map(float_width, arrays))
    samples = [
        ArraySample(name, array, dtype, kept=kept, first_row=int(is_path(data)))
        for name, array, (_, data) in zip(names, arrays, inputs, strict=True)
    ]
    for sample in samples:
        sample.check_finite()
    return samples, tuple(map(Column, keys))


def _is_spread(data: Data) -> bool:
    return is_dask(data) or isinstance(data, SharedPath)


def _open(data: Data, name: str) -> "Source":
    if _is_spread(data):
        from mercer.data.shards import open_shards

        return open_shards(data, name)
    from mercer.data.source import open_source

    return open_source(data, name)
