"""The first pass: a uniform sample of the pooled rows, which fixes every choice."""

from collections.abc import Sequence

import numpy as np

from mercer.data.sample import Sample
from mercer.inputs import Floats

PILOT_ROWS = 1 << 14
PILOT_CELLS = 1 << 20
FEWEST_ROWS = 1 << 10


def pilot_rows(width: int) -> int:
    """The most rows that a pilot of this many columns has."""
    return min(PILOT_ROWS, max(FEWEST_ROWS, PILOT_CELLS // width))


def draw_pilot(samples: Sequence[Sample], width: int, rng: np.random.Generator) -> Floats:
    """Pooled rows in random order, so that any first few are a uniform sample too."""
    total = sum(map(len, samples))
    positions = rng.choice(total, min(total, pilot_rows(width)), replace=False)
    order = np.argsort(positions)
    pilot = np.empty((len(positions), width))
    start = 0
    for sample in samples:
        own = order[slice(*np.searchsorted(positions[order], [start, start + len(sample)]))]
        if len(own):
            pilot[own] = sample.take(positions[own] - start)
        start += len(sample)
    return pilot
