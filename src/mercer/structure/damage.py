"""One stretch of a sample that is plainly unlike the rest, as when a load failed part-way.

It makes neighbouring rows alike, but it is a difference to be found, and no reason for caution.
"""

import numpy as np

from mercer.inputs import Floats, Integers
from mercer.structure.likeness import FEWEST_BLOCKS, Cells

PLAIN = 50.0
"""A squared z-score. The best stretch of independent rows seldom reaches 20."""
PLAIN_ALONE, LARGE_SHIFT = 150.0, 1.5
"""What it takes, where the other sample is too short to show that such stretches are not usual."""


def without_damage(cells: Cells, other: Cells, owners: Integers, *, is_comparable: bool) -> Cells:
    """Take out each feature's oddest stretch, if neither the rest nor `other` strays nearly so."""
    if len(cells.rows) < 2 * FEWEST_BLOCKS:
        return cells
    first, last = _oddest_stretch(cells)
    places, total = np.arange(len(cells.rows)), cells.rows.sum()
    inside = (places >= first[:, None]) & (places < last[:, None])
    rows, sums = inside @ cells.rows, np.vecdot(inside, cells.sums)
    shifts = sums * total / np.maximum(rows * (total - rows), 1)
    fitted = shifts[:, None] * (inside - rows[:, None] / total) * cells.rows
    # A cell at either end may be damaged in part.
    is_whole = np.all([np.abs(places + 0.5 - end[:, None]) > 1 for end in (first, last)], 0)
    rest = cells._replace(sums=((cells.sums - fitted) * is_whole).astype(np.float32))

    explained = shifts * sums
    scores = explained / np.maximum(np.maximum(_wander(rest), _wander(other)), 1)
    is_large = shifts**2 > LARGE_SHIFT**2 * (1 - explained / total)
    is_plain = scores > PLAIN if is_comparable else (scores > PLAIN_ALONE) & is_large
    is_plain = np.isin(owners, owners[is_plain])  # damage shows in all of a column's features
    return cells._replace(
        sums=np.where(is_plain[:, None], rest.sums, cells.sums),
        squares=np.maximum(cells.squares - explained * is_plain, 0),
    )


def _oddest_stretch(cells: Cells) -> Floats:
    """For each feature, where the stretch with the oddest mean starts and stops, in cells."""
    running = np.pad(cells.sums.cumsum(1), ((0, 0), (1, 0)))
    before = np.append(0, cells.rows.cumsum()).astype(np.float32)
    # A long stretch shows in the running sum's extremes, and a short one in its oddest cell.
    held = np.array([running.argmax(1), np.argmax(cells.sums**2 / cells.rows, axis=1)])
    for _ in range(3):  # hold one end, and move the other to its best place
        rows = np.abs(before - before[held, None])
        sums = running - np.take_along_axis(running[None], held[..., None], axis=2)
        scores = sums**2 / np.maximum(rows * (before[-1] - rows), 1)
        other, held = held, scores.argmax(2)
    best = scores.max(2).argmax(0), np.arange(len(running))
    return np.sort([other[best], held[best]], axis=0)


def _wander(cells: Cells) -> Floats:
    """Each feature's design effect in the largest blocks."""
    *_, blocks = cells.ladder()
    return np.asarray(np.vecdot(blocks.sums, blocks.sums) / max(float(blocks.rows.sum()), 1))
