"""The data as the tensor that a network imitates, and a network's outputs as data again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mercer.data.form import Form
from mercer.data.hashing import Hashes, hash_rows
from mercer.inputs import Floats, Integers, check_row_count
from mercer.readers.selection import Wanted
from mercer.schema.schema import Column, SetAside
from mercer.torch.coding import Coding, pack_dates
from mercer.torch.margins import Choice, Mask, Number
from mercer.torch.rules import Bound, FunctionalDependency, RuleFinder, Rules
from mercer.torch.screening import MOST_REPEATS, TrainingTable, read_table, screen

FEWEST_ROWS = 10


@dataclass
class Layout:
    """`shape` is a training row's. With a `coding`, the network makes coded rows, not the values.

    `barred` has the sorted hashes of the training rows that no sample may repeat, without their
    `personal` columns. `dates` has the format of each column of packed dates.
    """

    form: Form
    shape: tuple[int, ...]
    is_single: bool
    """Whether the data are float32."""
    set_aside: tuple[SetAside, ...]
    coding: Coding | None = None
    barred: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    rules: Rules | None = None
    personal: Sequence[int] = ()
    dates: Sequence[tuple[int, str]] = ()
    notes: Sequence[str] = ()

    @classmethod
    def fit(cls, data: Any, include: Wanted, *, coded: bool) -> tuple[Self, Tensor]:
        """The layout, and the rows to imitate. Only vectors and tables can be `coded`."""
        shape = tuple(data.shape[1:]) if getattr(data, "ndim", 0) > 2 else ()
        flat = data.reshape(len(data), math.prod(shape)) if shape else data
        table = data if isinstance(data, TrainingTable) else read_table(flat, include=include)
        values, schema = table.values, table.dataset.schema
        check_row_count(len(values), "data", FEWEST_ROWS)
        is_single = values.dtype == np.float32
        layout = cls(table.form, shape or values.shape[1:], is_single, schema.set_aside)
        if coded and not shape:
            return layout, layout._code(table if table.profiles else screen(table, include))
        for column, cells in zip(schema.columns, values.T, strict=True):
            if (has_blanks := np.isnan(cells).any()) or column.kind == "category":
                raise ValueError(
                    f"column {column.name!r} has {'blanks' if has_blanks else 'categories'}, which "
                    "your own modules cannot take; encode it, or leave out network and features"
                )
        return layout, torch.tensor(values).reshape(len(values), *layout.shape)

    def decode(self, outputs: Floats, rng: np.random.Generator) -> Floats:
        """Flat outputs as stored values, less the rows that are copies or that break a rule."""
        values = self.coding.decode(outputs, rng) if self.coding else outputs
        if self.coding and self.rules:
            values = self.rules.enforce(values, self.coding, rng)
        values = values.astype(np.float32) if self.is_single else values
        return values[~self._is_training_row(values)] if len(self.barred) else values

    def restore(self, values: Floats) -> Any:
        """Stored values, which are overwritten, in the data's container."""
        for at, date_format in self.dates:
            values[:, at] = pack_dates(values[:, at], date_format)
        restored = self.form.restore(values)
        return restored.reshape(len(values), *self.shape) if len(self.shape) > 1 else restored

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"form": self.form.to_json()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """From `stored`, after a file has turned its dataclasses into dictionaries."""
        layout = cls(**stored)
        layout.form, layout.shape = Form.from_json(stored["form"]), tuple(stored["shape"])
        layout.set_aside = tuple(SetAside(**one) for one in stored["set_aside"])
        if coding := stored["coding"]:
            numbers = [Number(**one) for one in coding["numbers"]]
            layout.coding = Coding(numbers, [Choice(**one) for one in coding["choices"]])
        if rules := stored.get("rules"):
            dependencies = [FunctionalDependency(**one) for one in rules["dependencies"]]
            bounds = [Bound(**one) for one in rules["bounds"]]
            layout.rules = Rules(rules["order"], dependencies, bounds)
        return layout

    def _is_training_row(self, values: Floats) -> Mask:
        hashes = hash_rows(np.delete(values, self.personal, axis=1))
        return np.equal(self.barred.take(self.barred.searchsorted(hashes), mode="clip"), hashes)

    def _code(self, table: TrainingTable) -> Tensor:
        """Fit the coding and the rules, and return the coded rows."""
        values, profiles = _round_infinities(table.values, table.dataset.columns), table.profiles
        self.coding, rows = Coding.fit(values, profiles)
        self.shape, self.notes = rows.shape[1:], table.notes
        stored = np.column_stack([one.to_store(values[:, at]) for at, one in enumerate(profiles)])
        self.rules = RuleFinder(stored, profiles, self.coding).find()
        self.personal = [at for at, one in enumerate(profiles) if one.is_personal]
        self.dates = [(at, one.date_format) for at, one in enumerate(profiles) if one.date_format]
        shuffled = (rng := np.random.default_rng(0)).permuted(stored, axis=0)
        shuffled = self.rules.enforce(shuffled, self.coding, rng) if self.rules else shuffled
        self.barred = _rare_rows(*(np.delete(one, self.personal, 1) for one in (stored, shuffled)))
        fixed = {one.target for one in self.rules.dependencies} if self.rules else set()
        for at, one in enumerate(profiles):
            if len(one.hidden):
                is_fresh = one.is_personal and at not in fixed
                self.form = self.form.with_stand_ins(at, one.hidden, fresh=is_fresh)
        return torch.from_numpy(rows)


def first_copies(values: Floats) -> Integers:
    """Each row's position, or that of its first copy where chance would hardly have made copies."""
    _, first, places, counts = np.unique(hash_rows(values), True, True, True)
    shuffled = np.random.default_rng(0).permuted(values, axis=0)
    are_copies = (counts[places] <= MOST_REPEATS) & (len(_rare_rows(values, shuffled)) > 0)
    return np.where(are_copies, first[places], np.arange(len(values)))


def _rare_rows(values: Floats, shuffled: Floats) -> Hashes:
    """The rows with at most twice the median count, unless 5% of `shuffled` rows are among them.

    In a table of a few yes-or-no columns every possible row is a real one, and reveals nothing.
    """
    hashes, counts = np.unique(hash_rows(values), return_counts=True)
    by_chance = hash_rows(shuffled)
    for most in min(2 * np.median(counts), MOST_REPEATS), 2:
        if np.isin(by_chance, rare := hashes[counts <= most]).sum() < 0.05 * max(len(shuffled), 1):
            return rare
    return hashes[:0]


def _round_infinities(values: Floats, columns: Sequence[Column]) -> Floats:
    """What stands for an infinity is a sum, whose last digits would hide the column's rounding."""
    for at, column in enumerate(columns):
        if column.finite:
            values, (low, high) = values.copy(), column.finite
            beyond = (values[:, at] < low) | (values[:, at] > high)
            values[beyond, at] = [float(f"{one:.14g}") for one in values[beyond, at]]
    return values
