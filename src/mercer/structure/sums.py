"""One pass over a sample, which sums its probes over the cells of every key, and counts copies."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mercer.data.regroup import Labeller
from mercer.data.sample import Batch, Sample
from mercer.inputs import Floats, Integers
from mercer.runtime.threads import spans
from mercer.structure.copies import Tally
from mercer.structure.likeness import Cells
from mercer.structure.probes import Probes, sum_by_cell

type ByCell = tuple[Integers, Floats, Floats]
"""As `sum_by_cell` gives."""

BLOCK_CELLS, FEWEST_BLOCK_ROWS = 1 << 16, 256


class Sums(NamedTuple):
    """What is kept of some rows."""

    powers: Floats
    """Each probe's first three powers, summed."""
    by_key: list[ByCell]
    tallies: list[Tally]


def sum_sample(sample: Sample, probes: Probes, keys: Sequence[Labeller], share: float) -> Sums:
    """`keys` give the cells of a keyed sample's rows. Copies are counted in a `share` of them."""
    return sample.reduce(partial(_sum_batch, probes, keys, share), _add)


def contrast(sums: Sequence[Sums], key: int, weights: Floats) -> Cells:
    """The weighted sum of the samples' cells, once each sample's probes are standard.

    So a change of location or scale between the samples is no likeness.
    """
    filled = np.unique(np.concatenate([one.by_key[key][0] for one in sums]))
    total = np.zeros((sums[0].powers.shape[1], len(filled)), np.float32)
    rows, (squares, skewness) = np.zeros((len(sums), len(filled))), np.zeros((2, len(total)))
    for side, (one, weight) in enumerate(zip(sums, weights, strict=True)):
        cells, own, summed = one.by_key[key]
        mean, second, third = one.powers / own.sum()
        varies = (variance := second - mean**2) > 1e-5 * second
        scale, places = varies / np.sqrt(np.maximum(variance, 1e-12)), filled.searchsorted(cells)
        total[:, places] += (summed - np.outer(mean, own)) * (weight * scale[:, None])
        rows[side, places] = own
        squares += varies * own.sum() * weight**2
        skewness = np.maximum(skewness, np.abs(third - 3 * mean * variance - mean**3) * scale**3)
    return Cells(total, rows.sum(0), weights**2 @ rows, weights**4 @ rows, squares, skewness)


def _sum_batch(probes: Probes, keys: Sequence[Labeller], share: float, batch: Batch) -> Sums:
    batch, width = batch.on_host(), len(probes.centres)
    values = batch.values[:, :width]
    features = np.empty((len(probes.owners), len(values)), np.float32)
    powers = np.zeros((3, len(features)))
    for rows in spans(len(values), max(BLOCK_CELLS // width, FEWEST_BLOCK_ROWS)):
        features[:, rows] = block = probes(values[rows])
        squares = np.square(block)
        powers += block.sum(1), squares.sum(1), np.einsum("ij,ij->i", squares, block)
    by_key = [sum_by_cell(features, key(batch).astype(np.int16)) for key in keys]
    return Sums(powers, by_key, [Tally.of(values, batch.start, share)])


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
