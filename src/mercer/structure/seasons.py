"""A season that several series share, which would pass for dependence between them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mercer.inputs import Floats, Integers

MOST_ROWS, MOST_CELLS = 1 << 14, 1 << 20
FEWEST_CYCLES, NEIGHBOURS = 4, 8
LINE = 15.0
"""How many times its neighbours' median power a frequency needs, in each of two series."""
MOST_HARMONIC, PADDING = 8, 8
CALENDAR = 0.98
"""A column that repeats so exactly is a weekday or an hour, and others do depend on it."""


def find_season(levels: Floats, variables: Integers) -> tuple[int, NDArray[np.bool_]]:
    """The period in rows, and the variables that have it, from standard columns × rows in time."""
    levels = levels[:, : int(np.clip(MOST_CELLS // len(levels), 1024, MOST_ROWS))]
    rows, none = levels.shape[1], (0, np.zeros(variables[-1] + 1, bool))
    if rows < 4 * NEIGHBOURS:
        return none
    changes = np.diff(levels)  # whose spectrum is flat enough for a local median
    powers = np.square(np.abs(np.fft.rfft(changes)))
    padded = np.pad(powers, ((0, 0), (NEIGHBOURS, NEIGHBOURS)), "reflect")
    usual = np.median(sliding_window_view(padded, 2 * NEIGHBOURS + 1, axis=1), axis=2)
    lines = powers / (usual + 1e-6 * powers.mean() + 1e-12)
    lines[:, :FEWEST_CYCLES] = 0
    by_variable = np.maximum.reduceat(lines, np.flatnonzero(np.diff(variables, prepend=-1)))
    shared = np.sort(by_variable, axis=0)[-2]
    # Many series and frequencies make many chances for a line.
    if shared.max() < LINE + 3 * np.log(max(len(by_variable) ** 2 * rows / 4000, 1)):
        return none
    cycles = int(shared.argmax())
    seasonal = lines[:, cycles] >= LINE

    # The line may lie between two frequencies, and be a harmonic of the season.
    near = np.arange(PADDING * (cycles - 1), PADDING * (cycles + 1)) / PADDING / changes.shape[1]
    waves = np.exp(2j * np.pi * np.outer(np.arange(changes.shape[1]), near))
    frequency = near[np.abs(changes[seasonal] @ waves).sum(0).argmax()]
    periods = np.rint(np.arange(1, MOST_HARMONIC + 1) / frequency).astype(int)
    periods = periods[periods <= max(rows // FEWEST_CYCLES, periods[0])]
    gaps = np.array([np.square(changes[:, lag:] - changes[:, :-lag]).mean(1) for lag in periods])
    likeness = 1 - gaps / (2 * np.square(changes).mean(1) + 1e-12)
    totals = likeness[:, seasonal].sum(1)
    best = int(np.argmax(totals >= totals.max() - 0.1 * abs(totals.max())))
    return int(periods[best]), np.bincount(variables, seasonal & (likeness[best] < CALENDAR)) > 0
