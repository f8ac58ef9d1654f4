"""How much two samples differ: a witness is fitted to half the rows, and scored on the others."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mercer.comparison.auc import auc_with_interval
from mercer.comparison.excerpt import Excerpt
from mercer.comparison.result import AucInterval
from mercer.comparison.witness import FOLDS, Witness, fit_witness
from mercer.data.hashing import hash_rows
from mercer.inference.adaptive.features import Features
from mercer.inputs import Floats, Integers

FEWEST_HELD_OUT = 2
TRAINING_CELLS = 1 << 19
FEWEST_TRAINING, MOST_TRAINING = 1_000, 6_000


@dataclass(frozen=True, eq=False)
class Effect:
    """The held-out AUC, if there are rows enough, and if asked, a witness at each side's rows."""

    auc: float | None
    interval: AucInterval | None
    scores: list[Floats] | None


def measure_effect(
    features: Features, x: Excerpt, y: Excerpt, rng: np.random.Generator, *, score_rows: bool
) -> Effect:
    """Hold out half the units: groups, or else rows with their copies."""
    values = np.concatenate([x.values, y.values])
    in_x = np.arange(len(values)) < len(x.values)
    if x.groups is None or y.groups is None:
        units = _rows_with_their_copies(values)
    else:
        units = np.unique(np.concatenate([x.groups, y.groups]), return_inverse=True)[1]
    turns = _deal(units, in_x, rng)
    held_out = turns % 2 == 0
    most = int(np.clip(TRAINING_CELLS // values.shape[1], FEWEST_TRAINING, MOST_TRAINING))

    def fit(allowed: NDArray[np.bool_]) -> Witness:
        sides = [rng.permutation(np.flatnonzero(allowed & side))[:most] for side in (in_x, ~in_x)]
        rows = np.concatenate(sides)
        return fit_witness(features, values[rows], in_x[rows], turns[rows] // 2 % FOLDS)

    auc = interval = witness = None
    parts = [part & side for part in (held_out, ~held_out) for side in (in_x, ~in_x)]
    if min(np.count_nonzero(np.bincount(units[part])) for part in parts) >= FEWEST_HELD_OUT:
        witness, (of_x, of_y) = fit(~held_out), parts[:2]
        scores = witness(values[of_x]), witness(values[of_y])
        auc, interval = auc_with_interval(*scores, units[of_x], units[of_y])
    if not score_rows:
        return Effect(auc, interval, None)
    if witness is None or min(len(x.values), len(y.values)) < 2 * most:
        witness = fit(np.ones_like(in_x))
    return Effect(auc, interval, [witness(x.values), witness(y.values)])


def _rows_with_their_copies(values: Floats) -> Integers:
    """A unit for each row. Copies share one, or the witness would be scored on rows it has seen.

    Rows that are equal because the columns take few values are no copies, and stay apart.
    """
    _, units, counts = np.unique(hash_rows(values), return_inverse=True, return_counts=True)
    alone = np.arange(len(values))
    if len(counts) == len(values):
        return alone
    possible = sum(np.log(len(np.unique(column))) for column in values.T)
    are_copies = (counts <= max(4, len(values) / 50)) & (possible > np.log(len(values) / 4))
    return np.unique(np.where(are_copies[units], units, -1 - alone), return_inverse=True)[1]


def _deal(units: Integers, in_x: NDArray[np.bool_], rng: np.random.Generator) -> Integers:
    """Each row's unit's turn, in a random order of x's units, then the shared ones, then y's."""
    has_x, has_y = (np.bincount(units, side) > 0 for side in (in_x, ~in_x))
    order = np.argsort(has_y.astype(int) - has_x + rng.random(len(has_x)))
    return np.argsort(order)[units]
