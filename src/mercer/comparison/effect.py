"""How much two samples differ: a witness is fitted to half the rows, and scored on the others."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mercer.comparison.auc import auc_with_interval
from mercer.comparison.excerpt import Excerpt
from mercer.comparison.result import AucInterval
from mercer.comparison.witness import FOLDS, Witness, fit_witness
from mercer.data.hashing import hash_rows
from mercer.inputs import Floats, Integers
from mercer.runtime.threads import run
from mercer.sketch.sketch import FeatureSet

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
    features: FeatureSet, x: Excerpt, y: Excerpt, rng: np.random.Generator, *, score_rows: bool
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

    def draw(allowed: NDArray[np.bool_]) -> Integers:
        sides = [rng.permutation(np.flatnonzero(allowed & side))[:most] for side in (in_x, ~in_x)]
        return np.concatenate(sides)

    def fit(rows: Integers) -> Witness:
        return fit_witness(features, values[rows], in_x[rows], turns[rows] // 2 % FOLDS)

    parts = [part & side for part in (held_out, ~held_out) for side in (in_x, ~in_x)]
    has_auc = min(np.count_nonzero(np.bincount(units[part])) for part in parts) >= FEWEST_HELD_OUT
    training = [draw(~held_out)] if has_auc else []
    # Where rows are few, those that are shown get a witness of their own, fitted to them all.
    if score_rows and (not has_auc or min(len(x.values), len(y.values)) < 2 * most):
        training.append(draw(np.ones_like(in_x)))
    witnesses = list(run(fit, training))
    auc = interval = None
    if has_auc:
        scores = [witnesses[0](values[part]) for part in parts[:2]]
        auc, interval = auc_with_interval(scores[0], scores[1], units[parts[0]], units[parts[1]])
    return Effect(
        auc, interval, [witnesses[-1](one.values) for one in (x, y)] if score_rows else None
    )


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
