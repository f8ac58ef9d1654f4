"""Cut the samples' time line into stretches that are long enough to be nearly independent."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mercer.inputs import Floats
from mercer.structure.keys import SIDE_STEP

HOUR, DAY = 3_600, 86_400
FEWEST_STRETCHES = 8
"""With fewer in all, their length is no more than a guess."""
FEWEST_CUTS = 4
"""A sample is cut into so many all the same, to show how far its parts stray."""
FEWEST_SHARED_CELLS = 8
# Beyond a dozen stretches, more add little power, and longer ones are safer.
ENOUGH, GROWTH = 12, 0.75


class Stretches(NamedTuple):
    """Where each sample's stretches meet. Shared stretches have the same numbers in both."""

    cuts: list[Floats]
    first_of_y: int
    too_few: bool
    inflation: float = 1.0


def are_apart(times: Sequence[Floats]) -> bool:
    """Whether most of one sample lies outside the other's span, or at just a few moments."""
    x, y = times
    inside = [np.mean((a >= b[0]) & (a <= b[-1])) for a, b in [(x, y), (y, x)]]
    return bool(
        max(inside) < 0.5 or min(len(np.unique(one)) for one in times) < FEWEST_SHARED_CELLS
    )


def quantiles(times: Sequence[Floats], sizes: Sequence[int], count: int) -> Floats:
    """Where to cut the pooled rows into at most `count` parts, by some of each sample's times."""
    pooled = np.concatenate(times)
    rows = np.concatenate(
        [np.full(len(one), n / len(one)) for one, n in zip(times, sizes, strict=True)]
    )
    moments, places = np.unique(pooled, return_inverse=True)
    before = np.bincount(places, rows).cumsum()[:-1]
    # Rows of one moment stay together, so each cut goes to the nearest gap between moments.
    wanted = sum(sizes) * np.arange(1, count) / count
    nearest = np.unique(((before[1:] + before[:-1]) / 2).searchsorted(wanted))
    return np.asarray(moments[1:][nearest[: len(before)]])


def cut(
    times: Sequence[Floats],
    sizes: Sequence[int],
    length: float,
    *,
    has_days: bool,
    apart: bool,
) -> Stretches:
    """Stretches of at least `length` of the pooled rows, given some of each sample's sorted times.

    The samples share their stretches, unless they are kept `apart`. Then none is longer than the
    smaller sample: is that one unusual among the other's stretches?
    """
    count = stretch_count(sum(sizes), length)
    too_few = count < FEWEST_STRETCHES
    rows = sum(sizes) / max(count, 2 * FEWEST_CUTS)
    if has_days and (days := _days(times)):
        # Stretches of about a day or more are whole days, however many rows those have.
        per_day = sum(sizes) / len(np.union1d(*days))
        if (min(rows, *sizes) if apart else rows) > per_day / 2:
            times, sizes = days, list(map(len, days))
            rows = max(round(rows / per_day), 1) * sum(sizes) / len(np.union1d(*days))
    rows = min(rows, *sizes) if apart else rows
    if not apart:
        shared = quantiles(times, sizes, round(sum(sizes) / rows))
        return Stretches([shared, shared], 0, too_few)
    cuts = [quantiles([one], [n], round(n / rows)) for one, n in zip(times, sizes, strict=True)]
    fewer, more = sorted(map(len, cuts))
    if too_few and not fewer and more >= FEWEST_STRETCHES:
        return Stretches(cuts, len(cuts[0]) + 1, False, _wandering(*times))
    return Stretches(cuts, len(cuts[0]) + 1, too_few)


def _wandering(x: Floats, y: Floats) -> float:
    """How much further a random walk's next stretch strays from its past than the past's own do.

    In variance that is 2, and 6 more for each span of the past that lies between. One more allows
    for a past that happened to be calm.
    """
    if max(x[0], y[0]) >= SIDE_STEP:  # positions, which follow on
        return 3.0
    gap = max(x[0], y[0]) - min(x[-1], y[-1])
    return float(3 + 6 * np.clip(gap / max(np.ptp(x), np.ptp(y), 1e-9), 0, 1))


def stretch_count(rows: int, length: float) -> int:
    """How many stretches to make of so many rows."""
    most = rows / max(length, 1)
    return int(min(most, ENOUGH * (most / ENOUGH) ** GROWTH))


def _days(times: Sequence[Floats]) -> list[Floats]:
    """The starts of each sample's days, if there are enough of those."""
    hours = np.bincount((np.concatenate(times) % DAY // HOUR).astype(int), minlength=24)
    # A day starts at its quietest hour, whatever the time zone; with none much quieter, at 0.
    quiet = hours + np.roll(hours, 1)
    dawn = HOUR * float(quiet.argmin() if 4 * quiet.min() < quiet[0] else 0)
    days: list[Floats] = [np.unique((one - dawn) // DAY) * DAY + dawn for one in times]
    return days if len(np.union1d(*days)) >= FEWEST_STRETCHES else []
