"""Several samples of any sizes, each called a bag, held end to end in one array."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import narwhals
lazy import pyarrow

from mercer.inputs import (
    Floats,
    Frame,
    Integers,
    Names,
    Numbers,
    as_rows,
    check_same_width,
    first_column_names,
    is_table,
)

type BagsLike = Iterable[Numbers] | Mapping[Any, Numbers] | SplitBags


@dataclass(frozen=True, eq=False)
class Bags:
    """Bag b is the checked rows from edges[b] to edges[b + 1]."""

    rows: Floats
    edges: Integers
    columns: Names = None

    @property
    def sizes(self) -> Integers:
        return np.diff(self.edges)

    def __len__(self) -> int:
        return len(self.edges) - 1

    def centred(self) -> tuple[Bags, Floats]:
        """Each bag less its own mean, and the means."""
        starts, sizes = self.edges[:-1], self.sizes
        # From its first row, a bag's constant column comes to exactly 0.
        rows = np.subtract(self.rows, self.rows[starts].repeat(sizes, axis=0), dtype=np.float64)
        means = np.add.reduceat(rows, starts) / sizes[:, None]
        rows -= means.repeat(sizes, axis=0)
        return Bags(rows, self.edges, self.columns), means + self.rows[starts]

    def take(self, positions: Integers) -> Bags:
        """The bags at `positions`."""
        sizes = self.sizes[positions]
        edges = np.append(0, sizes.cumsum())
        rows = np.arange(edges[-1]) + np.repeat(self.edges[positions] - edges[:-1], sizes)
        return Bags(self.rows.take(rows, axis=0), edges, self.columns)


def as_bags(bags: BagsLike, *, columns: Names = None) -> Bags:
    """A list of arrays or tables, checked. Tables' columns are put in `columns`' order."""
    bags = bags.bags if isinstance(bags, SplitBags) else bags
    grouped = type(bags).__name__.endswith("GroupBy")
    if grouped or is_table(bags) or isinstance(bags, str) or not isinstance(bags, Iterable):
        raise TypeError(
            f"bags must be a list of arrays or tables, not one {type(bags).__name__}; "
            "mercer.split_bags makes that list from one long table"
        )
    named: dict[Any, Any] = dict(bags if isinstance(bags, Mapping) else enumerate(bags))
    if not named:
        raise ValueError("bags is empty; give at least one bag of rows")
    columns = columns or first_column_names(*named.values())
    # Checking each small bag costs more than using it. If this fails, the loop below says why.
    with suppress(Exception):
        if whole := _checked_together(list(named.values()), columns):
            return whole
    rows = {f"bags[{key!r}]": bag for key, bag in named.items()}
    rows = {name: as_rows(bag, name, columns=columns) for name, bag in rows.items()}
    for neighbours in pairwise(rows.items()):
        check_same_width(dict(neighbours))
    checked = list(rows.values())
    return Bags(np.concatenate(checked), np.cumsum([0, *map(len, checked)]), columns)


def _checked_together(bags: list[Any], columns: Names) -> Bags | None:
    """Plain arrays, or tables of one kind, joined and then checked once. Otherwise None."""
    if all(type(bag) is np.ndarray for bag in bags):
        whole = np.concatenate(bags)
    elif all(type(bag) is type(bags[0]) and is_table(bag) for bag in bags):
        library = narwhals.get_native_namespace(bags[0])
        whole = (getattr(library, "concat", None) or library.concat_tables)(bags)
    else:
        return None
    joined = Bags(as_rows(whole, "bags", columns=columns), np.cumsum([0, *map(len, bags)]), columns)
    return joined if joined.sizes.all() else None


class SplitBags(NamedTuple):
    """The bags of a long table, the value that names each, and its target if one was asked for."""

    bags: list[Any]
    names: NDArray[Any]
    y: NDArray[Any] | None


def split_bags(table: Frame, by: str, *, target: str | None = None) -> SplitBags:
    """One bag for each value of the column `by`, in the order in which the values first appear.

    Parameters
    ----------
    table : pandas, Polars or Arrow table
        Each bag is a table of the same kind, without the columns `by` and `target`.
    by : str
    target : str, optional
        A column with one value in each bag, which is returned as `y`.

    Examples
    --------
    >>> import pyarrow
    >>> pupils = pyarrow.table({"school": [7, 3, 7], "mark": [12, 9, 15], "fee": [40, 0, 40]})
    >>> bags, names, y = split_bags(pupils, "school", target="fee")
    >>> bags[0].to_pydict(), names, y
    ({'mark': [12, 15]}, array([7, 3]), array([40,  0]))
    """
    frame: Any = narwhals.from_native(table, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        raise TypeError(
            f"table must be a pandas, Polars or Arrow table in memory, not {type(table).__name__}"
        )
    keys, places = _distinct(frame, by, "by")
    y = None
    if target is not None:
        values, codes = _distinct(frame, target, "target")
        firsts = codes[_first_rows(places)]
        if len(mixed := places[codes != firsts[places]]):
            raise ValueError(
                f"target {target!r} has several values where {by!r} is "
                f"{keys.tolist()[mixed[0]]!r}; a bag needs one, such as their mean"
            )
        y = values[firsts]
    rest = frame.drop([name for name in frame.columns if name in (by, target)])
    if rest.implementation.is_pandas():  # whose slices cost several times what its groups do
        return SplitBags([bag for _, bag in rest.to_native().groupby(places)], keys, y)
    ordered = rest[np.argsort(places, kind="stable")].to_native()
    edges = np.cumsum([0, *np.bincount(places)])
    return SplitBags([ordered[a:b] for a, b in pairwise(edges.tolist())], keys, y)


def _distinct(frame: Any, column: str, argument: str) -> tuple[NDArray[Any], Integers]:
    """A column's values in order of appearance, and the place of each row's among them."""
    if not isinstance(column, Hashable):
        raise TypeError(
            f"{argument} must be the name of one column, not a {type(column).__name__}; "
            "add a column that holds those values, or joins several"
        )
    if column not in frame.columns:
        raise ValueError(f"{argument} is {column!r}, but the table's columns are {frame.columns}")
    series = frame.get_column(column)
    values = series.to_numpy()
    missing = series.is_null().to_numpy() if series.null_count() else values != values
    if len(blank := np.flatnonzero(missing)):
        raise ValueError(
            f"column {column!r} is blank at row {blank[0]}; drop that row or fill it in"
        )
    if values.dtype.kind in "iu":
        places = pyarrow.array(values).dictionary_encode().indices.to_numpy()
    else:
        seen: dict[Any, int] = {}
        places = np.array([seen.setdefault(value, len(seen)) for value in values.tolist()], int)
    return values[_first_rows(places)], places


def _first_rows(places: Integers) -> Integers:
    """Where each of 0, 1, 2, ... first appears, as they do in that order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(places), prepend=-1))
