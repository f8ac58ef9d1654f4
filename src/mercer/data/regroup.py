"""A Dataset whose rows are grouped by a rule, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from mercer.data.hashing import fractions
from mercer.data.sample import Batch, Dataset, Sample
from mercer.inputs import Floats, Integers

MOST_GROUPS = 1 << 16
"""More groups than this are merged at random into so many, which are as independent."""

type Labeller = Callable[[Batch], Integers]
"""Gives a whole number for each row of a keyed batch. Rows with the same one are a group."""


class Regrouped(NamedTuple):
    """`counts` are the groups in each sample and in all. Past `MOST_GROUPS`, they are estimates."""

    data: Dataset
    counts: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class GroupedSample(Sample):
    """The columns `kept` of a keyed sample, with the groups that `number` gives."""

    name: str
    rows: Sample
    kept: slice | Integers
    number: Labeller | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def map[T](self, function: Callable[[Batch], T]) -> Iterator[T]:
        return self.rows.map(partial(_grouped, function, self.kept, self.number))

    def reduce[T](self, function: Callable[[Batch], T], combine: Callable[[Iterable[T]], T]) -> T:
        return self.rows.reduce(partial(_grouped, function, self.kept, self.number), combine)

    def take(self, positions: Integers) -> Floats:
        return self.rows.take(positions)[:, self.kept]

    def row_numbers(self, positions: Integers) -> Integers:
        return self.rows.row_numbers(positions)


def regroup(
    data: Dataset,
    keyed: Sequence[Sample],
    labellers: Sequence[Labeller] | None,
    without: Sequence[int],
) -> Regrouped:
    """`data` in groups, if any, and without some columns. `keyed` are its samples, keyed."""
    kept = np.delete(np.arange(len(data.columns)), without)
    samples = [GroupedSample(one.name, one, kept if without else slice(len(kept))) for one in keyed]
    schema = replace(data.schema, columns=tuple(data.columns[one] for one in kept))
    data = replace(data, samples=tuple(samples), schema=schema)
    if labellers is None:
        return Regrouped(data, ())

    tallies = _tallies(keyed, [partial(_places, one) for one in labellers])
    places = np.unique(np.concatenate([own for own, _ in tallies]))
    counts = tuple(map(_distinct, [*(own for own, _ in tallies), places]))
    numberers = [partial(_look_up, places, one) for one in labellers]
    if len(places) >= MOST_GROUPS:
        numberers = [partial(_merged, one) for one in labellers]
        tallies, places = _tallies(keyed, numberers), np.arange(MOST_GROUPS)
    sizes = np.array([np.bincount(places.searchsorted(p), n, len(places)) for p, n in tallies], int)
    grouped = (replace(one, number=own) for one, own in zip(samples, numberers, strict=True))
    return Regrouped(replace(data, samples=tuple(grouped), group_sizes=sizes), counts)


def count_crossings(first: Dataset, second: Dataset) -> int:
    """How many pairs of a group from each of two results of `regroup` have rows in common."""
    pairs = [
        (a.rows, partial(_places, partial(_both, a.number, b.number)))
        for a, b in zip(first.samples, second.samples, strict=True)
        if isinstance(a, GroupedSample) and isinstance(b, GroupedSample) and a.number and b.number
    ]
    tallies = _tallies(*zip(*pairs, strict=True))
    return _distinct(np.unique(np.concatenate([own for own, _ in tallies])))


def _both(first: Labeller, second: Labeller, batch: Batch) -> Integers:
    return first(batch) * MOST_GROUPS + second(batch)


def _grouped[T](
    function: Callable[[Batch], T],
    kept: slice | Integers,
    number: Labeller | None,
    batch: Batch,
) -> T:
    return function(Batch(batch.start, batch.values[:, kept], number(batch) if number else None))


def _places(labeller: Labeller, batch: Batch) -> Floats:
    """Each label as a uniform number, so that the lowest few are a random draw of the groups."""
    return fractions(labeller(batch), 0)


def _look_up(places: Floats, labeller: Labeller, batch: Batch) -> Integers:
    return places.searchsorted(_places(labeller, batch))


def _merged(labeller: Labeller, batch: Batch) -> Integers:
    return (_places(labeller, batch) * MOST_GROUPS).astype(np.int64)


def _distinct(places: Floats) -> int:
    """How many groups there are, given the lowest places (Bar-Yossef et al., 2002)."""
    is_whole = len(places) < MOST_GROUPS
    return len(places) if is_whole else round((MOST_GROUPS - 1) / places[MOST_GROUPS - 1])


def _tallies(
    samples: Sequence[Sample], labellers: Sequence[Callable[[Batch], Floats | Integers]]
) -> list[tuple[Floats, Floats]]:
    """For each sample, its lowest labels and their rows."""
    return [
        sample.reduce(partial(_tally, labeller), partial(reduce, _add))
        for sample, labeller in zip(samples, labellers, strict=True)
    ]


def _tally(labeller: Callable[[Batch], Floats | Integers], batch: Batch) -> tuple[Floats, Floats]:
    labels, counts = np.unique(labeller(batch), return_counts=True)
    return labels[:MOST_GROUPS].astype(float), counts[:MOST_GROUPS].astype(float)


def _add(first: tuple[Floats, Floats], second: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    labels, places = np.unique(np.append(first[0], second[0]), return_inverse=True)
    return labels[:MOST_GROUPS], np.bincount(places, np.append(first[1], second[1]))[:MOST_GROUPS]
