"""Which inputs are tables, and Python's own containers as Arrow tables."""

from collections import deque
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mercer.inputs import is_dask, is_frame
from mercer.readers.paths import FORMATS, file_suffix, is_array_file, is_path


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
    from mercer.readers.frames import from_columns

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
