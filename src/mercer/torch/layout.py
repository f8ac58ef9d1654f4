"""The data as the tensor that a network imitates, and a network's outputs as data again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mercer.data.form import Form
from mercer.data.hashing import Hashes, hash_rows
from mercer.data.sample import Column, SetAside
from mercer.data.table import Table, as_table
from mercer.inputs import Data, Floats, Integers, is_table
from mercer.torch.coding import Coding, Harden

FEWEST_ROWS = 10
# A row that occurs more often than this describes a crowd, and may be repeated.
MOST_REPEATS = 10


@dataclass
class Layout:
    """`shape` is a training row's. With a `coding`, the network makes coded rows, not the values.

    `barred` holds the hashes of the training rows that no sample may repeat.
    """

    form: Form
    shape: tuple[int, ...]
    is_single: bool
    set_aside: tuple[SetAside, ...]
    coding: Coding | None = None
    barred: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))

    @classmethod
    def fit(cls, data: Data, *, coded: bool) -> tuple[Self, Tensor]:
        """The layout, and the rows to imitate. Only vectors and tables can be `coded`."""
        shape = () if is_table(data) else tuple(getattr(data, "shape", ()))[1:]
        table = read_table(data.reshape(len(data), math.prod(shape)) if len(shape) > 1 else data)
        values = table.values
        if len(values) < FEWEST_ROWS:
            raise ValueError(f"data has {len(values)} row(s), and needs at least {FEWEST_ROWS}")
        layout = cls(table.form, shape, values.dtype == np.float32, table.remarks.set_aside)
        if coded and len(shape) < 2:
            values = _with_round_infinities(values, table.columns)
            layout.coding, rows = Coding.fit(values, table.columns)
            layout.shape, layout.barred = rows.shape[1:], _telling_rows(values)
            return layout, torch.from_numpy(rows)
        for column, cells in zip(table.columns, values.T, strict=True):
            if (has_blanks := np.isnan(cells).any()) or column.kind == "category":
                raise ValueError(
                    f"column {column.name!r} has {'blanks' if has_blanks else 'categories'}, which "
                    "your own modules cannot take; encode it, or leave out network and features"
                )
        layout.shape = shape if len(shape) > 1 else values.shape[1:]
        return layout, torch.tensor(values).reshape(len(values), *layout.shape)

    def finisher(self) -> nn.Module:
        """What makes a network's outputs comparable with the rows to imitate."""
        return Harden(self.coding) if self.coding else _Reshape(self.shape)

    def values(self, outputs: Floats, rng: np.random.Generator) -> Floats:
        """Flat outputs as the data's numbers."""
        values = self.coding.decode(outputs, rng) if self.coding else outputs
        return values.astype(np.float32) if self.is_single else values

    def bars(self, values: Floats) -> NDArray[np.bool_]:
        """Which of these rows are barred."""
        if not len(self.barred):
            return np.zeros(len(values), bool)
        hashes = hash_rows(values)
        return np.equal(self.barred.take(self.barred.searchsorted(hashes), mode="clip"), hashes)

    def restore(self, values: Floats) -> Data:
        """The data's numbers in the data's container."""
        restored = self.form.restore(values)
        return restored.reshape(len(values), *self.shape) if len(self.shape) > 1 else restored

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"form": self.form.to_json()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "form": Form.from_json(stored["form"]),
            "shape": tuple(stored["shape"]),
            "set_aside": tuple(SetAside(**one) for one in stored["set_aside"]),
            "coding": stored["coding"] and Coding.from_stored(**stored["coding"]),
        }
        return cls(**stored | parts)


def read_table(data: Data, **options: Any) -> Table:
    """`as_table`, with the timestamps, which a generator can imitate."""
    if isinstance(data, Table):
        return data
    table = as_table(data, name="data", **options)
    if not table.remarks.timestamps:
        return table
    include = [*options.pop("include", ()), *table.remarks.timestamps]
    return as_table(data, name="data", include=include, **options)


class _Reshape(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1:].numel() != math.prod(self.shape):
            raise ValueError(
                f"network makes rows of shape {tuple(outputs.shape[1:])}, "
                f"but the data's have shape {self.shape}"
            )
        return outputs.reshape(len(outputs), *self.shape)


def _with_round_infinities(values: Floats, columns: Sequence[Column]) -> Floats:
    """What stands for an infinity is a sum, whose last digits would hide the column's rounding."""
    for at, column in enumerate(columns):
        if column.finite:
            values, (low, high) = values.copy(), column.finite
            beyond = (values[:, at] < low) | (values[:, at] > high)
            values[beyond, at] = [float(f"{one:.14g}") for one in values[beyond, at]]
    return values


def individuals(values: Floats) -> Integers:
    """Each row's place, or that of its first copy where chance would hardly have made copies."""
    _, first, places, counts = np.unique(hash_rows(values), True, True, True)
    are_copies = (counts[places] <= MOST_REPEATS) & (len(_telling_rows(values)) > 0)
    return np.where(are_copies, first[places], np.arange(len(values)))


def _telling_rows(values: Floats) -> Hashes:
    """The rows that occur at most twice as often as is usual, unless chance would often make them.

    In a table of a few yes-or-no columns every possible row is a real one, and reveals nothing.
    """
    hashes, counts = np.unique(hash_rows(values), return_counts=True)
    shuffled = hash_rows(np.random.default_rng(0).permuted(values, axis=0))
    for most in min(2 * np.median(counts), MOST_REPEATS), 2:
        if np.isin(shuffled, rare := hashes[counts <= most]).mean() < 0.05:
            return rare
    return hashes[:0]
