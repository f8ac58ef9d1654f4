"""Two inputs of any kind as a pair of samples with the same columns."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mercer.data.arrays import ArraySample
from mercer.data.groups import number_groups
from mercer.data.sample import Column, Pair
from mercer.inputs import Data, as_matrix, check_finite, check_same_width, float_width


def as_pair(
    x: Data,
    y: Data,
    *,
    groups: Data = None,
    columns: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    include: Iterable[str] = (),
    names: tuple[str, str] = ("x", "y"),
) -> Pair:
    """Check two inputs and describe their columns. `names` are the arguments', for messages."""
    arrays = {name: as_matrix(data, name) for name, data in zip(names, (x, y), strict=True)}
    check_same_width(arrays)
    dtype = np.result_type(*map(float_width, arrays.values()))
    width = arrays[names[0]].shape[1]
    wanted = range(width) if columns is None else map(int, columns)
    dropped = set(map(int, ignore))
    kept = [index for index in wanted if index not in dropped]
    samples = [
        ArraySample(name, rows, dtype, kept=None if kept == list(range(width)) else kept)
        for name, rows in arrays.items()
    ]
    for sample in samples:
        for start in range(0, len(sample), 1 << 15):
            check_finite(sample.rows[start : start + (1 << 15)], sample.name, start=start)
    sizes = None
    if groups is not None:
        numbers, sizes = number_groups(groups, {sample.name: len(sample) for sample in samples})
        samples = [replace(s, groups=n) for s, n in zip(samples, numbers, strict=True)]
    return Pair(samples[0], samples[1], tuple(Column(str(index)) for index in kept), sizes)
