"""One pass over a sample, which sums its probes over the cells of every key, and counts copies."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mercer.data.regroup import Labeller
from mercer.data.sample import Batch, Sample
from mercer.inputs import Floats, Integers
from mercer.structure.copies import Tally
from mercer.structure.likeness import Cells
from mercer.structure.probes import Probes, sum_by_cell, third_powers

type ByCell = tuple[Integers, Floats, Floats]
"""As `sum_by_cell` gives."""


class Sums(NamedTuple):
    """What is kept of some rows."""

    powers: Floats
    """Each probe's first three powers, summed."""
    by_key: list[ByCell]
    tallies: list[Tally]


def sum_sample(sample: Sample, probes: Probes, keys: Sequence[Labeller], share: float) -> Sums:
    """`keys` give the cells of a keyed sample's rows. Copies are counted in a `share` of them."""
    return sample.reduce(partial(sum_batch, probes, keys, share), _add)


def standard_cells(sums: Sums, key: int) -> tuple[Integers, Cells]:
    """One key's cells, with their labels. Standard probes show no change of location or scale."""
    labels, rows, summed = sums.by_key[key]
    mean, second, third = sums.powers / rows.sum()
    varies = (variance := second - mean**2) > 1e-5 * second
    scale = varies / np.sqrt(np.maximum(variance, 1e-12))
    standard = ((summed - np.outer(mean, rows)) * scale[:, None]).astype(np.float32)
    skewness = (third - 3 * mean * variance - mean**3) * scale**3
    return labels, Cells(standard, rows, rows, rows, varies * rows.sum(), skewness)


def sum_batch(probes: Probes, keys: Sequence[Labeller], share: float, batch: Batch) -> Sums:
    """As `sum_sample`."""
    values = batch.values[:, : len(probes.centres)]
    features = probes(values)
    powers = [features.sum(1), np.vecdot(features, features), third_powers(features)]
    by_key = [sum_by_cell(features, key(batch).astype(np.int16)) for key in keys]
    return Sums(np.array(powers, float), by_key, [Tally.of(values, batch.start, share)])


def _add(parts: Iterable[Sums]) -> Sums:
    total = next(parts := iter(parts))
    for part in parts:
        by_key = list(map(_add_cells, total.by_key, part.by_key, strict=True))
        total = Sums(total.powers + part.powers, by_key, total.tallies + part.tallies)
    return total


def _add_cells(first: ByCell, second: ByCell) -> ByCell:
    filled = np.union1d(first[0], second[0])
    rows, sums = np.zeros(len(filled)), np.zeros((len(filled), len(first[2])))
    for cells, own, summed in first, second:
        places = filled.searchsorted(cells)
        rows[places] += own
        sums[places] += summed.T
    return filled, rows, sums.T
