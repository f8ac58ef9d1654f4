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
from mercer.inputs import Data, Floats, Integers, is_table
from mercer.readers.selection import Wanted
from mercer.schema.schema import Column, SetAside
from mercer.torch.coding import Coding, Harden
from mercer.torch.discovery import find_rules
from mercer.torch.packed_dates import packed
from mercer.torch.rules import Rules
from mercer.torch.screening import MOST_REPEATS, ScreenedTable, read_table, screen

FEWEST_ROWS = 10


@dataclass
class Layout:
    """`shape` is a training row's. With a `coding`, the network makes coded rows, not the values.

    `barred` holds the hashes of the training rows that no sample may repeat, `personal` columns
    aside. `dates` has the format of each column of packed dates, which are coded as seconds.
    """

    form: Form
    shape: tuple[int, ...]
    is_single: bool
    set_aside: tuple[SetAside, ...]
    coding: Coding | None = None
    barred: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    rules: Rules | None = None
    personal: Sequence[int] = ()
    dates: Sequence[tuple[int, str]] = ()
    notes: Sequence[str] = ()

    @classmethod
    def fit(cls, data: Data, include: Wanted, *, coded: bool) -> tuple[Self, Tensor]:
        """The layout, and the rows to imitate. Only vectors and tables can be `coded`."""
        shape = () if is_table(data) else tuple(getattr(data, "shape", ()))[1:]
        flat = data.reshape(len(data), math.prod(shape)) if len(shape) > 1 else data
        table = read_table(flat, include=include)
        values = table.values
        if len(values) < FEWEST_ROWS:
            raise ValueError(f"data has {len(values)} row(s), and needs at least {FEWEST_ROWS}")
        layout = cls(table.form, shape, values.dtype == np.float32, table.schema.set_aside)
        if coded and len(shape) < 2:
            return layout, torch.from_numpy(layout._code(screen(table, include)))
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
        """Flat outputs as the data's numbers, less the rows that are barred or break a rule."""
        values = self.coding.decode(outputs, rng) if self.coding else outputs
        if self.coding and self.rules:
            values = self.rules.obeyed(values, self.coding, rng)
        values = values.astype(np.float32) if self.is_single else values
        return values[~self._bars(values)]

    def _bars(self, values: Floats) -> NDArray[np.bool_]:
        if not len(self.barred):
            return np.zeros(len(values), bool)
        hashes = hash_rows(np.delete(values, self.personal, axis=1))
        return np.equal(self.barred.take(self.barred.searchsorted(hashes), mode="clip"), hashes)

    def restore(self, values: Floats) -> Data:
        """The data's numbers in the data's container."""
        values = values.copy() if self.dates else values
        for at, date_format in self.dates:
            values[:, at] = packed(values[:, at], date_format)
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
            "rules": stored.get("rules") and Rules.from_stored(**stored["rules"]),
        }
        return cls(**stored | parts)

    def _code(self, table: ScreenedTable) -> Floats:
        """Fit the coding and the rules, and return the coded rows."""
        values, profiles = _with_round_infinities(table.values, table.columns), table.profiles
        self.coding, rows = Coding.fit(values, profiles)
        self.shape, self.notes = rows.shape[1:], table.notes
        cells = [one.to_store(own) for one, own in zip(profiles, values.T, strict=True)]
        self.rules = find_rules(stored := np.column_stack(cells), profiles, self.coding)
        self.personal = [at for at, one in enumerate(profiles) if one.is_personal]
        self.dates = [(at, one.date_format) for at, one in enumerate(profiles) if one.date_format]
        chance = (rng := np.random.default_rng(0)).permuted(stored, axis=0)
        chance = self.rules.obeyed(chance, self.coding, rng) if self.rules else chance
        self.barred = _telling_rows(*(np.delete(one, self.personal, 1) for one in (stored, chance)))
        fixed = {one.target for one in self.rules.lookups} if self.rules else set()
        for at, one in enumerate(profiles):
            if len(one.hidden):
                is_fresh = one.is_personal and at not in fixed
                self.form = self.form.with_stand_ins(at, one.hidden, fresh=is_fresh)
        return rows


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
    chance = np.random.default_rng(0).permuted(values, axis=0)
    are_copies = (counts[places] <= MOST_REPEATS) & (len(_telling_rows(values, chance)) > 0)
    return np.where(are_copies, first[places], np.arange(len(values)))


def _telling_rows(values: Floats, chance: Floats) -> Hashes:
    """The rows that occur at most twice as often as is usual, unless `chance` often has them.

    In a table of a few yes-or-no columns every possible row is a real one, and reveals nothing.
    """
    hashes, counts = np.unique(hash_rows(values), return_counts=True)
    shuffled = hash_rows(chance)
    for most in min(2 * np.median(counts), MOST_REPEATS), 2:
        if np.isin(shuffled, rare := hashes[counts <= most]).sum() < 0.05 * max(len(chance), 1):
            return rare
    return hashes[:0]
