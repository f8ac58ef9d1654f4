"""Two samples in groups that are independent, once for each way in which their rows are alike."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer.data.regroup import Labeller, Regrouped, count_crossings, regroup
from mercer.data.sample import Batch, Dataset
from mercer.inputs import Floats, Integers
from mercer.schema.schema import SetAside
from mercer.structure.copies import Repeats, Tally
from mercer.structure.keys import SIDE_STEP, Key
from mercer.structure.likeness import FEWEST_ROWS, Likeness
from mercer.structure.result import Kind
from mercer.structure.samples import Search
from mercer.structure.stretches import cut
lazy from mercer.schema.kinds import IDENTIFIER

ALL_ALONE = 0.98
"""With so many groups for each row, an identifier does not repeat within a sample."""
NESTED = 1.3
"""Two groupings cross if they cut the rows into so many times the finer one's groups."""


class Reading(NamedTuple):
    """The data, grouped by one thing that ties its rows."""

    kind: Kind
    column: str | None
    data: Dataset
    counts: tuple[int, ...]
    """The groups in each sample, and in all."""
    suspects: NDArray[np.bool_]
    """The columns whose rows seem alike in this way."""
    effect: float
    """The largest design effect that was seen."""
    too_few: bool = False
    inflation: float = 1.0
    """By what factor the variance exceeds what these groups show."""
    shorter: Reading | None = None
    """Where stretches of the order are too few: some that allow for near neighbours alone."""


def find_structure(data: Dataset) -> tuple[Dataset, list[Reading]]:
    """The data less any column that only names its groups, and every grouping, coarsest first."""
    is_named = data.group_sizes is not None and not data.time
    if is_named or sum(data.sizes) < FEWEST_ROWS or not min(data.sizes):
        return data, []
    search = Search(data)
    readings = [
        _read(search, key, [partial(key.labels, side) for side in (0, 1)], likeness)
        for key, likeness in search.identifiers.items()
    ]
    readings = [one for one in readings if sum(one.counts[:2]) < ALL_ALONE * sum(data.sizes)]
    if series := search.series():
        readings.append(_stretches(search, *series))
    readings = _crossed(readings) + (_copies(search) if data.group_sizes is None else [])
    data = _grouped(search, None).data if search.without else data
    return data, sorted(readings, key=lambda one: one.counts[-1])


def _stretches(search: Search, key: Key, likeness: Likeness) -> Reading:
    times, sizes = search.times(key), search.data.sizes
    likeness, apart = search.layout(key, likeness)
    places = [partial(key.places, side) for side in (0, 1)]
    if (copied := search.copied) and key.index is None:
        times = [
            np.sort(one.firsts).astype(float) + side * SIDE_STEP for side, one in enumerate(copied)
        ]
        sizes = list(map(len, times))
        places = [
            partial(_first_places, side, one, search.width) for side, one in enumerate(copied)
        ]
    cuts, first_of_y, too_few, inflation = cut(
        times,
        sizes,
        likeness.length,
        has_days=key.has_days,
        apart=apart,
    )
    labellers = [
        partial(_offset, side * first_of_y, partial(places[side], cuts[side], times[side]))
        for side in (0, 1)
    ]
    reading = _read(search, key, labellers, likeness)._replace(too_few=too_few, inflation=inflation)
    if key.kind == "order" and too_few and not likeness.nearest:
        shorter = _stretches(search, key, replace(likeness, nearest=True))
        return reading._replace(shorter=None if shorter.too_few else shorter)
    return reading


def _copies(search: Search) -> list[Reading]:
    key, repeats, sizes = Key("copies"), search.repeats, np.array(search.data.sizes)
    loads = np.array([one.loads for one in search.tallies])
    if repeats and not (loads.max() > 1 and len(repeats.common)):
        return [
            _read(search, key, [partial(_copy, repeats, side, search.width) for side in (0, 1)])
        ]
    if loads.max() == 1:
        return []
    # Among so many equal rows, no one row's copies can be told. They still add their variance.
    counts, inflation = (sizes // loads).tolist(), float(np.average(loads, weights=1 / sizes))
    alone = _read(search, key, [partial(key.labels, side) for side in (0, 1)])
    return [alone._replace(counts=(*counts, sum(counts)), inflation=inflation)]


def _crossed(readings: Sequence[Reading]) -> list[Reading]:
    """Where customers recur on many days, neither grouping shows all the variance.

    So the stronger one's is raised by the other's excess, as in two-way clustering.
    """
    ranked = sorted(readings, key=lambda one: -one.effect)
    if len(ranked) > 1:
        first, second = ranked[:2]
        finer = max(first.counts[-1], second.counts[-1])
        if count_crossings(first.data, second.data) > NESTED * finer:
            ranked[0] = first._replace(
                inflation=first.inflation + (second.effect - 1) / first.effect
            )
    return ranked


def _read(
    search: Search, key: Key, labellers: Sequence[Labeller], likeness: Likeness | None = None
) -> Reading:
    suspects = likeness.suspects if likeness else np.ones(search.width, bool)
    effect = likeness.effect if likeness else 1.0
    grouped = _grouped(search, labellers)
    return Reading(key.kind, key.name, *grouped, np.delete(suspects, search.without), effect)


def _grouped(search: Search, labellers: Sequence[Labeller] | None) -> Regrouped:
    data, counts = regroup(search.data, search.keyed, labellers, search.without)
    aside = (SetAside(search.data.columns[one].name, IDENTIFIER) for one in search.without)
    schema = replace(data.schema, set_aside=(*data.schema.set_aside, *aside))
    return Regrouped(replace(data, schema=schema), counts)


def _offset(first: int, labeller: Labeller, batch: Batch) -> Integers:
    return first + labeller(batch)


def _first_places(
    side: int, copied: Tally, width: int, cuts: Floats, _: Floats, batch: Batch
) -> Integers:
    """As `Key.places` for the rows' order, but a copy goes with the first row like it."""
    positions = copied.first_positions(batch.on_host().values[:, :width], batch.positions)
    return cuts.searchsorted(positions + side * SIDE_STEP, "right")


def _copy(repeats: Repeats, side: int, width: int, batch: Batch) -> Integers:
    return repeats.labels(batch.on_host().values[:, :width], batch.positions + side * SIDE_STEP)
