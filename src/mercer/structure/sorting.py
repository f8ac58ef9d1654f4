"""Whether rows were sorted by their own columns, which makes neighbours alike and does no harm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Floats, Integers
from mercer.schema.schema import Column
from mercer.structure.probes import Probes, standardised
lazy from mercer.schema.kinds import suggests_clock

TURNS = 0.1
"""A sorted column may turn back at this share of its steps, as when it is a second key."""
FEWEST_STEPS = 8
SMOOTH = 0.08
"""Steps that change by less than this share follow a formula."""
EVEN = 0.125
"""Of two steps in a sorted sample, the first one's share is uniform: typically 0.25 off a half."""


@dataclass(frozen=True)
class Sorting:
    """The columns that the rows are sorted by."""

    levels: list[int]
    """Those that keep each of their values together: categories, years, ages."""
    measurements: list[int]
    """Those that rise or fall by uneven steps. Such an order is not that of time."""
    counters: list[int]
    """Those that take an even step with every row, as a clock does, or are a formula of one."""

    @classmethod
    def of(cls, rows: Floats, columns: Sequence[Column], scattered: Floats | None = None) -> Self:
        """From consecutive rows. `scattered` ones, in order, show levels that outlast those."""
        if len(rows) < 3:
            return cls([], [], [])
        steps = np.diff(rows, axis=0)
        up, down = (steps > 0).sum(0), (steps < 0).sum(0)
        changes, is_monotone = up + down, np.minimum(up, down) <= TURNS * (up + down)
        found = cls([], [], [])
        is_smooth = np.mean(np.abs(np.diff(steps, axis=0)) < SMOOTH * np.abs(steps[1:]), 0) > 0.75
        found.counters.extend(np.flatnonzero(is_smooth).tolist())
        may_be = (changes > 0) & (is_monotone | (2 * changes < len(rows))) & ~is_smooth
        for index in np.flatnonzero(may_be).tolist():
            if changes[index] < FEWEST_STEPS:
                found.levels.extend([index] * int(2 * changes[index] < len(rows)))
            elif columns[index].kind == "category":
                if changes[index] <= len(np.unique(rows[:, index])) < len(rows):
                    found.levels.append(index)
            elif is_monotone[index]:
                own = np.abs(steps[:, index])
                regular = found.counters if 2 * changes[index] > len(rows) else found.levels
                (regular if _is_even(own[own > 0]) else found.measurements).append(index)
        if scattered is not None:
            wider = cls.of(scattered, columns)
            found.levels.extend(one for one in wider.columns if not changes[one])
        return found

    @property
    def columns(self) -> list[int]:
        return self.levels + self.measurements + self.counters

    def __bool__(self) -> bool:
        return bool(self.columns)

    def explains_order(self, *, has_clock: bool) -> bool:
        """Whether the order is surely not time. A table sorted by level keeps that in its clock."""
        return bool(self.measurements or (has_clock and self.levels))

    def beside_a_clock(self, columns: Sequence[Column]) -> Sorting:
        """Its categories alone, as a number that follows the order may be the day or the month."""
        return Sorting(
            [one for one in self.levels if columns[one].kind == "category"], [], self.counters
        )

    def runs(self, values: Floats) -> Integers:
        """A number for each run of rows with equal levels."""
        return _runs(values[:, self.levels])

    def within_runs(
        self, values: Floats, probes: Probes, wanted: NDArray[np.bool_]
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Probes that are standard within each run of equal levels, and the rows that have them."""
        runs = self.runs(values)
        kept = wanted & (np.bincount(runs, wanted)[runs] > 1)
        features = probes(values[kept])
        features[np.isin(probes.owners, self.counters)] = 0
        return standardised(features, np.unique_inverse(runs[kept])[1]), kept


def is_clock(column: Column, values: Floats) -> bool:
    """Whether a compared column is a timestamp, or numbers that are named and sorted like time."""
    if column.kind != "number" or not suggests_clock(column.name):
        return column.kind == "timestamp"
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all()) and bool(steps.any())


def stand_together(labels: Floats) -> bool:
    """Whether labels repeat, and nearly every one's rows make one run."""
    runs = _runs(labels[:, None])[-1]
    return bool(runs < min((1 + TURNS) * len(np.unique(labels)), len(labels) / 1.5))


def _runs(keys: Floats) -> Integers:
    """A number for each run of neighbouring rows that have the same keys."""
    plain = np.nan_to_num(keys, nan=np.inf)
    return np.append(0, (plain[1:] != plain[:-1]).any(1).cumsum())


def _is_even(steps: Floats) -> bool:
    return bool(np.median(np.abs(steps[1:] / (steps[1:] + steps[:-1]) - 0.5)) < EVEN)
