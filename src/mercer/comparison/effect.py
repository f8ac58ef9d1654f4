"""What the witness shows: how much two samples differ, and at which rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mercer.comparison.findings import decode
from mercer.comparison.result import AucInterval, Axis, Row, RowMap
from mercer.comparison.subsample import Subsample
from mercer.comparison.uncertainty import auc_with_interval
from mercer.comparison.witness import FOLDS, Witness, fit_witness, principal_components
from mercer.data.hashing import hash_rows
from mercer.inputs import Floats, Integers
from mercer.runtime.threads import run
from mercer.schema.schema import Column
from mercer.sketch.sketch import FeatureSet

FEWEST_HELD_OUT = 2  # units a side, as the jackknife leaves one out
TRAINING_CELLS = 1 << 19
FEWEST_TRAINING, MOST_TRAINING = 1_000, 6_000
SHOWN_ROWS, SHOWN_COLUMNS = 5, 3
MAPPED_ROWS = 700
FEWEST_AXIS_VALUES = 12


def measure_effect(
    features: FeatureSet, x: Subsample, y: Subsample, rng: np.random.Generator, *, score_rows: bool
) -> tuple[float | None, AucInterval | None, list[Floats]]:
    """Fit the witness to half the units, which are groups, or else rows with their copies.

    Returns the other half's AUC and its interval, if there are units enough; and if asked, the
    witness at each side's rows.
    """
    values = np.concatenate([x.values, y.values])
    in_x = np.arange(len(values)) < len(x.values)
    units, are_independent = _units(x, y, values)
    # A random rank for each unit, stratified by the sides that it is on. Even ranks are held out.
    has_x, has_y = (np.bincount(units, side) > 0 for side in (in_x, ~in_x))
    ranks = np.argsort(np.argsort(has_y.astype(int) - has_x + rng.random(len(has_x))))[units]
    held_out = ranks % 2 == 0
    most = int(np.clip(TRAINING_CELLS // values.shape[1], FEWEST_TRAINING, MOST_TRAINING))

    def draw(allowed: NDArray[np.bool_]) -> Integers:
        sides = [rng.permutation(np.flatnonzero(allowed & side))[:most] for side in (in_x, ~in_x)]
        return np.concatenate(sides)

    def fit(rows: Integers) -> Witness:
        return fit_witness(features, values[rows], in_x[rows], ranks[rows] // 2 % FOLDS)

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
        interval = interval if are_independent else None
    return auc, interval, [witnesses[-1](one.values) for one in (x, y) if score_rows]


def _units(x: Subsample, y: Subsample, values: Floats) -> tuple[Integers, bool]:
    """Each row's unit, and whether those are independent. One day can only be halved by rows."""
    if x.groups is None or y.groups is None:
        return _rows_with_their_copies(values), True
    are_few = [len(np.unique(groups)) < 2 * FEWEST_HELD_OUT for groups in (x.groups, y.groups)]
    units = np.concatenate([x.groups, y.groups])
    if any(are_few):
        by_rows = np.repeat(are_few, [len(x.values), len(y.values)])
        units = np.where(by_rows, -1 - _rows_with_their_copies(values), units)
    return np.unique(units, return_inverse=True)[1], not any(are_few)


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


def over_represented(
    side: Subsample, scores: Floats, sign: int, columns: dict[int, Column]
) -> tuple[Row, ...]:
    """The rows where `sign` times the witness is highest, with the leading `columns`."""
    top = np.argsort(-sign * scores, kind="stable")[:SHOWN_ROWS]
    top = top[sign * scores[top] > 0]
    shown = list(columns.items())[:SHOWN_COLUMNS]
    return tuple(
        Row(
            number,
            float(scores[row]),
            tuple(decode(column, float(side.values[row, one])) for one, column in shown),
            None if side.items is None else side.items[side.positions[row]],
        )
        for row, number in zip(top, side.row_numbers(side.positions[top]), strict=True)
    )


def map_rows(
    features: FeatureSet,
    sides: Sequence[Subsample],
    scores: Sequence[Floats],
    columns: dict[int, Column],
    rng: np.random.Generator,
) -> RowMap | None:
    """Rows on the two leading numeric `columns`. Principal components stand in for missing ones."""
    chosen = [rng.permutation(len(side.values))[:MAPPED_ROWS] for side in sides]
    values = np.concatenate([side.values[rows] for side, rows in zip(sides, chosen, strict=True)])
    numeric = [
        one
        for one, column in list(columns.items())[: 2 * SHOWN_COLUMNS]
        if column.kind == "number" and not column.origin
        if len(np.unique(values[:, one])) >= FEWEST_AXIS_VALUES
        if np.isnan(values[:, one]).mean() < 0.2
    ]
    axes = [_axis(columns[one].name, values[:, one]) for one in numeric[:2]]
    witness = np.concatenate([score[rows] for score, rows in zip(scores, chosen, strict=True)])
    if len(axes) < 2:
        components = principal_components(features, features.scaling(values))
        axes += _components(components, witness, axes[0][1] if axes else None)
    if len(axes) < 2:
        return None
    points = np.column_stack([axes[0][1], axes[1][1], witness])
    in_x, in_y = (side[~np.isnan(side).any(1)] for side in np.split(points, [len(chosen[0])]))
    return RowMap((axes[0][0], axes[1][0]), (in_x, in_y))


def _axis(name: str, values: Floats) -> tuple[Axis, Floats]:
    low, quartile, high = np.nanquantile(values, [0, 0.25, 0.99])
    logarithmic = bool(low > 0 and high > 30 * quartile)
    return Axis(name, logarithmic), np.log10(values) if logarithmic else values


def _components(scores: Floats, witness: Floats, taken: Floats | None) -> list[tuple[Axis, Floats]]:
    """The two components that the witness varies most along, or the one least like `taken`."""
    if scores.shape[1] < 2:
        return []
    if taken is None:
        first = scores[:, :10]
        best = np.argsort(-np.abs(witness @ first) - np.abs(witness @ (first**2 - 1)) / 2)[:2]
    else:
        best = np.argsort(np.abs(np.nan_to_num(taken - np.nanmean(taken)) @ scores[:, :3]))[:1]
    return [(Axis(component=int(one)), scores[:, one]) for one in best]
