"""The Schema: what each column means, and how its cells become numbers."""

from __future__ import annotations  # reading them would run a lazy import

from dataclasses import dataclass
from typing import Literal

from mercer.readers.selection import find_key, keyed
lazy from mercer.schema.rules import Rule  # arrays do not wait for Arrow to load

type Kind = Literal["number", "duration", "timestamp", "boolean", "category"]


@dataclass(frozen=True)
class Column:
    """One column's meaning. Booleans are 0 and 1, and categories index `levels`.

    Durations are seconds, and timestamps seconds since 1970.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    finite: tuple[float, float] | None = None
    """Values outside this range stand for the infinities."""
    origin: int = 0
    """Whole numbers too long for a float are counted from here."""


@dataclass(frozen=True)
class SetAside:
    """A column that is left out, and why, as in "an identifier"."""

    name: str
    reason: str


@dataclass(frozen=True)
class Schema:
    """The columns that every sample of a data set has. It is plain data, to send or to save."""

    columns: tuple[Column, ...]
    rules: tuple[Rule, ...] = ()
    """How each column of a table is read. Arrays need none."""
    set_aside: tuple[SetAside, ...] = ()
    identifiers: tuple[str, ...] = ()
    """The columns that were set aside because they tell rows apart."""
    keys: tuple[Rule, ...] = ()
    """The timestamps and identifiers that are not compared, but may tie rows to each other."""
    chosen: tuple[str, ...] = ()
    """The columns that the caller asked for by name."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def position(self, name: object, option: str = "column") -> int:
        """Where the column `name` is in a row. `option` is what named it, for a message."""
        known = keyed(self.names + [one.name for one in self.set_aside])
        position = list(known).index(find_key(known, name, option))
        if position >= len(self.columns):
            reason = self.set_aside[position - len(self.columns)].reason
            raise ValueError(f"{option} names {name!r}, which is set aside: it is {reason}")
        return position
