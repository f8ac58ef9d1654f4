"""The witness: a function of a row that is high where x has more rows, and low where y has.

Each view of the test gives a candidate: its features, weighted by the gap between their means in x
and in y. Cross-validation on the given rows chooses among them.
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
# The numbers of features that Fisher's discriminant is tried on, and its ridge.
TERMS, TERM_RIDGE = (1, 3, 8, 24, 72), 0.03
BLOCK_CELLS = 1 << 14

Transform = Callable[[Floats, Floats], Floats]
"""Rows × features, from rows as they are and as scaled points."""


@dataclass(frozen=True, eq=False)
class Witness:
    """A weighted sum of features, with mean 0 and variance 1 in the rows that it was fitted to."""

    features: FeatureSet
    parts: list[tuple[Transform, Floats]]
    centre: float

    def __call__(self, values: Floats) -> Floats:
        def score(rows: Floats) -> Floats:
            points, total = self.features.scaling(rows), np.full(len(rows), -self.centre)
            for transform, weights in self.parts:
                total += transform(rows, points) @ weights
            return total

        blocks = np.array_split(values, 1 + len(values) // max(64, BLOCK_CELLS // values.shape[1]))
        # Equal rows' sums can differ in their last bits, and must tie.
        return np.concatenate(list(run(score, blocks))).round(4)


class _Candidate(NamedTuple):
    """Weights and scores have a column for each fold left out, and a last one for all rows."""

    parts: list[tuple[Transform, Floats]]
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

    def separation(candidate: _Candidate) -> float:
        centres, spreads = moments(candidate.scores)
        left_out = candidate.scores[np.arange(len(folds)), folds]
        return float(contrasts[:, -1] @ ((left_out - centres[folds]) / spreads[folds]))

    best = max(_candidates(features, values, contrasts, mass), key=separation)
    centre, spread = (one[-1] for one in moments(best.scores))
    parts = [(transform, weights[:, -1] / spread) for transform, weights in best.parts]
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
    histograms, kernels = features[Margins].histograms, features[WholeRows].kernels
    smooth = int(np.clip(256 // values.shape[1], 2, 8))

    def components(rung: int, _: Floats, points: Floats) -> Floats:
        [table] = replace(kernels, spectra=(kernels.spectra[rung],)).components(points)
        return table

    transforms: list[Transform] = [
        lambda _, points: principal_components(features, points),
        lambda _, points: points,
        lambda values, _: histograms.features(values, smooth).reshape(len(values), -1),
        lambda _, points: features[Correlations](points),
    ]
    tables = {transform: transform(values, points) for transform in transforms}
    for transform, table in tables.items():
        weights = table.T @ contrasts
        yield _Candidate([(transform, weights)], table @ weights)
    del tables[transforms[0]]  # the principal components only mix the points' coordinates
    yield from _strongest_terms(tables, contrasts, mass)
    for rung, table in enumerate(kernels.components(points)):
        gaps = table.T @ contrasts
        for ridge in RIDGES:
            weights = (kernels.spectra[rung].weights(ridge)[:, None] * gaps).astype(np.float32)
            yield _Candidate([(partial(components, rung), weights)], table @ weights)


def _strongest_terms(
    tables: dict[Transform, Floats], contrasts: Floats, mass: Floats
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


def principal_components(features: FeatureSet, points: Floats) -> Floats:
    """Of scaled points, each with variance 1."""
    return (points - features[Summaries].centre) @ features[Summaries].whitening
