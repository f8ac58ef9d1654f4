"""What ties a data set's rows together, as a result reports it."""

from dataclasses import dataclass
from typing import Literal

type Kind = Literal["identifier", "time", "order", "copies"]


@dataclass(frozen=True)
class Grouping:
    """One way in which rows are alike, and the test that allows for it.

    Attributes
    ----------
    kind
        "identifier": rows that share a value of `column`. "time": stretches along `column`, or
        along the rows' order if `time=True` named that. "order": stretches along the rows' order,
        which may be time or mere sorting. "copies": a row with its repeats.
    units
        How many groups, stretches or distinct rows were tested, in place of the rows.
    pvalue
        The test's, by these units.
    too_few
        Whether they are too few for any difference or dependence but an overwhelming one to show.
    on_changes
        In a test of dependence: the number of steps over which each series' changes were tested,
        as its values wander or follow a season. Otherwise 0.
    """

    kind: Kind
    column: str | None
    units: int
    pvalue: float
    too_few: bool = False
    on_changes: int = 0


@dataclass(frozen=True)
class Structure:
    """Rows were found to be alike. The p-value is the largest of those here.

    Attributes
    ----------
    groupings
        Each way in which they are, the one with the fewest units first.
    pvalue_by_rows
        What `independent=True` gives.
    """

    groupings: tuple[Grouping, ...]
    pvalue_by_rows: float

    @property
    def pvalue(self) -> float:
        """The largest, which is valid if any one is."""
        return max(self.pvalue_by_rows, *(one.pvalue for one in self.groupings))

    @property
    def pvalue_if_sorted(self) -> float:
        """The p-value, if the rows' order is mere sorting."""
        known = (one.pvalue for one in self.groupings if one.kind != "order")
        return max([self.pvalue_by_rows, *known])


def check_structure(time: object, independent: object) -> None:
    """Refuse options on the rows' structure that make no sense, before any file is read."""
    if not isinstance(time, str | bool | None):
        raise TypeError(
            f"time must be a column's name, or True for the rows' order, not {type(time).__name__}"
        )
    if independent not in (True, False):
        raise TypeError(f"independent must be True or False, not {independent!r}")
    if time and independent:
        raise ValueError("time says that the rows are a series; leave out either it or independent")
