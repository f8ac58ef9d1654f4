"""A function of a row that is high where x has more rows, and low where y has.

Each view of the test gives one: its features, weighted by the gap between their means in x and in
y. Cross-validation on the given rows chooses among them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Floats, Integers
from mercer.runtime.threads import run
from mercer.sketch.kernel import RIDGES, WholeRows
from mercer.sketch.moments import Correlations, Summaries
from mercer.sketch.ranks import Margins
from mercer.sketch.sketch import FeatureSet

FOLDS = 5
TERMS = (1, 3, 8, 24, 72)
TERM_RIDGE = 0.03
BLOCK_CELLS = 1 << 14

Reader = Callable[[FeatureSet, Floats, Floats], Floats]
"""Rows × features, from rows as they are and as scaled points."""


@dataclass(frozen=True, eq=False)
class Witness:
    """A weighted sum of features, with mean 0 and variance 1 in the rows that it was fitted to."""

    features: FeatureSet
    parts: list[tuple[Reader, Floats]]
    centre: float

    def __call__(self, values: Floats) -> Floats:
        def score(rows: Floats) -> Floats:
            points, total = self.features.scaling(rows), np.full(len(rows), -self.centre)
            for read, weights in self.parts:
                total += read(self.features, rows, points) @ weights
            return total

        blocks = np.array_split(values, 1 + len(values) // max(64, BLOCK_CELLS // values.shape[1]))
        # Equal rows' sums can differ in their last bits, and must tie.
        return np.concatenate(list(run(score, blocks))).round(4)


class _Candidate(NamedTuple):
    """Weights and scores have a column for each fold left out, and a last one for all rows."""

    parts: list[tuple[Reader, Floats]]
    scores: Floats


def fit_witness(
    features: FeatureSet, values: Floats, in_x: NDArray[np.bool_], folds: Integers
) -> Witness:
    """The witness whose means in x and in y are farthest apart on the folds left out."""
    contrasts = _contrasts(in_x, folds)
    mass = np.abs(contrasts[:, -1]) / 2  # each side counts half, whatever its size

    def moments(scores: Floats) -> tuple[Floats, Floats]:
        centres = mass @ scores
        spreads = np.sqrt(mass @ np.square(scores - centres))
        return centres, np.where(spreads > 1e-6, spreads, np.inf)

    def merit(candidate: _Candidate) -> float:
        centres, spreads = moments(candidate.scores)
        left_out = candidate.scores[np.arange(len(folds)), folds]
        return float(contrasts[:, -1] @ ((left_out - centres[folds]) / spreads[folds]))

    best = max(_candidates(features, values, contrasts, mass), key=merit)
    centre, spread = (one[-1] for one in moments(best.scores))
    parts = [(read, weights[:, -1] / spread) for read, weights in best.parts]
    return Witness(features, [part for part in parts if part[1].any()], float(centre / spread))


def _contrasts(in_x: NDArray[np.bool_], folds: Integers) -> Floats:
    """Weights that give x's mean less y's: a column without each fold, then one of all rows."""
    used = folds[:, None] != np.arange(FOLDS + 1)
    x, y = used & in_x[:, None], used & ~in_x[:, None]
    contrasts: Floats = x / np.maximum(x.sum(0), 1) - y / np.maximum(y.sum(0), 1)
    contrasts *= x.any(0) & y.any(0)
    return contrasts.astype(np.float32)


def _candidates(
    features: FeatureSet, values: Floats, contrasts: Floats, mass: Floats
) -> Iterator[_Candidate]:
    points = features.scaling(values)
    readers: list[Reader] = [_points, _columns, _products]
    tables = {read: read(features, values, points) for read in readers}
    for read, table in [(whitened, whitened(features, values, points)), *tables.items()]:
        weights = table.T @ contrasts
        yield _Candidate([(read, weights)], table @ weights)
    yield from _strongest_terms(tables, contrasts, mass)
    for rung, table in enumerate(features[WholeRows].kernels.components(points)):
        gaps = table.T @ contrasts
        for ridge in RIDGES:
            weights = (
                features[WholeRows].kernels.spectra[rung].weights(ridge)[:, None] * gaps
            ).astype("f4")
            yield _Candidate([(partial(_components, rung), weights)], table @ weights)


def _strongest_terms(
    tables: dict[Reader, Floats], contrasts: Floats, mass: Floats
) -> Iterator[_Candidate]:
    """Fisher's discriminant on the few features, of any view, whose means differ most."""
    terms = np.hstack(list(tables.values()))
    centres = mass @ terms
    centred = terms - centres
    spreads = np.sqrt(np.einsum("i,ij,ij->j", mass, centred, centred))
    spreads[spreads < 1e-4] = np.inf
    gaps = centred.T @ contrasts / spreads[:, None]
    ranked = np.argsort(-np.abs(gaps), axis=0)[: max(TERMS)]
    used, ranked = np.unique(ranked, return_inverse=True)
    standard = centred[:, used] / spreads[used]
    correlations = standard.T @ (mass[:, None] * standard)
    ends = np.cumsum([table.shape[1] for table in tables.values()])[:-1]
    for count in TERMS:
        weights = np.zeros(gaps.shape, np.float32)
        for fold, chosen in enumerate(ranked[:count].T):
            among = correlations[np.ix_(chosen, chosen)] + TERM_RIDGE * np.eye(len(chosen))
            weights[used[chosen], fold] = np.linalg.solve(among, gaps[used[chosen], fold])
        scores = standard @ weights[used]
        weights /= spreads[:, None]
        parts = list(zip(tables, np.split(weights, ends), strict=True))
        yield _Candidate(parts, scores + centres @ weights)


def _points(features: FeatureSet, values: Floats, points: Floats) -> Floats:
    return points


def whitened(features: FeatureSet, values: Floats, points: Floats) -> Floats:
    """The rows' principal components, each of variance 1."""
    return (points - features[Summaries].centre) @ features[Summaries].whitening


def _columns(features: FeatureSet, values: Floats, points: Floats) -> Floats:
    smooth = int(np.clip(256 // values.shape[1], 2, 8))
    return features[Margins].histograms.features(values, smooth).reshape(len(values), -1)


def _products(features: FeatureSet, values: Floats, points: Floats) -> Floats:
    return features[Correlations](points)


def _components(rung: int, features: FeatureSet, values: Floats, points: Floats) -> Floats:
    kernels = features[WholeRows].kernels
    [table] = replace(kernels, spectra=(kernels.spectra[rung],)).components(points)
    return table
