"""Columns that others nearly determine, such as a total, held as close to them as in the data.

MMD hardly sees a direction in which the rows hardly vary, so a network leaves it too wide.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from mercer.inputs import Floats, Integers
from mercer.torch.margins import Number

ROWS_PER_COLUMN = 10
LOOSEST = 0.25
"""The most of a tied column's variance that a regression on the others leaves."""
TOO_WIDE = 1.5
LARGEST_MASS, FARTHEST, LARGEST_MOVE = 0.2, 4.0, 0.05


@dataclass
class Ties:
    """Each of `numbers` is drawn again, by the rank of (`columns` − `centre`) @ `weights`.

    That is the data's regression on the other columns, plus the network's residual at the data's
    scale.
    """

    columns: Integers
    centre: Floats
    weights: Floats
    numbers: list[Number]

    @classmethod
    def fit(cls, real: Floats, made: Floats, numbers: list[Number]) -> Self | None:
        """The ties among the `real` rows' columns without blanks, to correct rows like `made`."""
        columns = np.flatnonzero(np.ptp(real, axis=0) > 0)
        if len(columns) < 2 or min(len(real), len(made)) < ROWS_PER_COLUMN * len(columns):
            return None
        whole = real[:, columns].astype(np.float64)
        centre, spans = whole.mean(axis=0), np.ptp(whole, axis=0)
        scales = spans * ((whole - centre) / spans).std(axis=0)
        standard = [(rows - centre) / scales for rows in (whole, made[:, columns])]
        wanted, found = map(_covariance, standard)
        # A point mass often goes with a level of another column, and must stay in its rows.
        smooth = {one.column: one for one in numbers if np.diff(one.shares).max() < LARGEST_MASS}
        tied = _determined(wanted, np.isin(columns, list(smooth)))
        if tied.any():
            slopes, _ = _regress(wanted, tied)
            residuals = (rows[:, tied] - rows[:, ~tied] @ slopes for rows in standard)
            width, own_width = (np.ptp(np.quantile(one, [0.1, 0.9], 0), 0) for one in residuals)
            # Where a tie is curved, a linear correction does harm unless the fault is gross.
            tied[tied] = own_width > TOO_WIDE * width
        if not tied.any():
            return None
        (slopes, root), (own_slopes, own_root) = (_regress(one, tied) for one in (wanted, found))
        weights = np.empty((len(columns), tied.sum()))
        weights[tied] = linalg.pinvh(own_root) @ root
        weights[~tied] = slopes - own_slopes @ weights[tied]
        weights /= scales[:, None]
        again = [replace(smooth[column]) for column in columns[tied]]
        moves = []
        for number, mixed in zip(again, ((made[:, columns] - centre) @ weights).T, strict=True):
            number.calibrate(mixed)
            both = [made[:, number.column], number.decode(mixed)]
            moves.append(np.ptp(np.interp(both, number.values, number.shares), axis=0).mean())
        # A regression that is set by a long tail would scramble the other rows.
        kept = np.flatnonzero(np.less(moves, LARGEST_MOVE))
        return cls(columns, centre, weights[:, kept], [again[at] for at in kept])

    def tighten(self, values: Floats) -> None:
        """Draw the tied columns of `values` again, in place."""
        mixed = (values[:, self.columns] - self.centre) @ self.weights
        for number, column in zip(self.numbers, mixed.T, strict=True):
            values[:, number.column] = number.decode(column)


def _covariance(standard: Floats) -> Floats:
    """Of the rows that are not far out. Clipping those instead would bend a linear tie."""
    reach = np.abs(standard).max(axis=1)
    return np.cov(standard[reach <= max(FARTHEST, np.median(reach))].T)


def _determined(covariance: Floats, movable: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which columns are tied: in turn, the movable one that the free ones predict best."""
    precision = linalg.pinvh(covariance + 1e-9 * np.eye(len(covariance)))
    tied = np.zeros(len(covariance), bool)
    while True:
        inflations = precision.diagonal() * covariance.diagonal() * (movable & ~tied)
        if inflations[best := inflations.argmax()] < 1 / LOOSEST:
            return tied
        tied[best] = True
        precision -= np.outer(precision[best], precision[best] / precision[best, best])


def _regress(covariance: Floats, tied: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The slopes of the tied columns on the others, and the root of the residuals' covariance."""
    cross = covariance[~tied][:, tied]
    slopes = linalg.pinvh(covariance[~tied][:, ~tied]) @ cross
    values, vectors = linalg.eigh(covariance[tied][:, tied] - cross.T @ slopes)
    return slopes, vectors * np.sqrt(values.clip(0)) @ vectors.T
