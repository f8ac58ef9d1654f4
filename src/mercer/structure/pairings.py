"""Paired rows in independent units, for a test of dependence.

The products of two variables' features are summed over each unit. Under the null, each unit's sum
is as likely to have either sign.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mercer.data.hashing import fractions
from mercer.inputs import Floats, Integers
from mercer.runtime.threads import spans
from mercer.structure.result import Grouping, Kind, Structure

MOST_UNITS = 96
"""More groups than this are merged at random, as more would add little power."""
FEWEST_UNITS = 6
"""Fewer sums have too few signs to give p ≤ 0.05."""
BLOCK_ROWS = 4096

type Flags = NDArray[np.bool_]
type Features = Callable[[Integers], Floats]
"""Gives the centred features of some rows."""


@dataclass(frozen=True, eq=False)
class Pairing:
    """Rows in units, for the pairs of variables among `members` that are not both `excepted`.

    Each item is a row, or a change between rows: those of a line of `rows`, times `signs`.
    """

    kind: Kind
    column: str | None
    rows: Integers
    edges: Integers
    count: int
    """The groups or stretches, before any were merged."""
    members: Flags
    excepted: Sequence[Flags] = ()
    signs: tuple[int, ...] = (1,)
    lag: int = 0

    @property
    def too_few(self) -> bool:
        return self.count < FEWEST_UNITS

    @property
    def inflation(self) -> float:
        """Centring takes a unit's worth from the variance that the signs show."""
        return self.count / max(self.count - 1, 1) if self.kind == "identifier" else 1.0

    def applies(self, a: Integers | int, b: Integers | int) -> Flags:
        excepted = np.any([one[a] & one[b] for one in self.excepted], 0)
        return np.asarray(self.members[a] & self.members[b] & ~excepted)

    def by_labels(self, kind: Kind, column: str | None, labels: Integers) -> Self:
        """The same items in groups, by a label for each row."""
        own = np.unique_inverse(labels[self.rows[:, 0]])[1]
        count = int(own.max()) + 1
        units = fractions(np.arange(count), 0).argsort()[own] % MOST_UNITS
        rows, edges = self.rows[units.argsort(kind="stable")], np.bincount(units).cumsum()
        groups = {"rows": rows, "edges": np.append(0, edges), "count": count}
        return replace(self, kind=kind, column=column, **groups)  # type: ignore[arg-type]

    def items(self, features: Features, span: slice = slice(None)) -> Floats:
        """The features of some items."""
        terms = zip(self.signs, self.rows[span].T, strict=True)
        return np.asarray(sum(sign * features(rows) for sign, rows in terms))

    def sums(self, multiply: Callable[[slice], Floats]) -> Floats:
        """For each unit, what `multiply` gives for its items, summed over blocks of them."""
        blocks = (spans(stop, BLOCK_ROWS, start) for start, stop in pairwise(self.edges))
        return np.array([sum(map(multiply, own)) for own in blocks])

    def cross_sums(self, x: Features, y: Features) -> Floats:
        """Units × x's features × y's."""
        return self.sums(lambda span: self.items(x, span).T @ self.items(y, span))


def structure_of(pairings: Sequence[Pairing], pvalues: Sequence[float]) -> Structure | None:
    """From the p-value by rows, and then each pairing's."""
    groupings = tuple(
        Grouping(
            one.kind, one.column, one.count, 1.0 if one.too_few else pvalue, one.too_few, one.lag
        )
        for one, pvalue in zip(pairings, pvalues[1:], strict=True)
    )
    return Structure(groupings, pvalues[0]) if groupings else None
