"""The views of the two-sample test, and the weight that each family of them gets.

Only the weights' ratios matter. They were fitted by simulation, on many kinds of difference.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mercer.engine.parallel import run
from mercer.inference.adaptive.changes import Changes, find_changes
from mercer.inference.adaptive.combine import Family, log_mean_exp
from mercer.inference.adaptive.features import Features, Sums
from mercer.inference.adaptive.splits import Splits
from mercer.inputs import Floats, Integers

# For each bandwidth, widest first, the weights of four views: the strong components, all down to
# 1% of the variance, the faint ones alone, and the witness function around any one landmark.
LADDER = (
    (0.07, 0.07, 0.01, 0),
    (0.03, 0.04, 0.005, 0),
    (0.03, 0.015, 0.035, 0),
    (0.04, 0.07, 0.07, 0.01),
    (0.07, 0.015, 0.05, 0.015),
    (0.03, 0, 0.01, 0.025),
    (0.01, 0, 0, 0.01),
)
# On a line the faint components are a few high frequencies, and the column's own views do more.
LADDER_ON_A_LINE = (
    (0.04, 0.03, 0.02, 0),
    (0.04, 0.03, 0, 0),
    (0.07, 0.02, 0, 0),
    (0.06, 0, 0, 0.01),
    (0.04, 0, 0, 0.02),
    (0.01, 0, 0, 0.01),
    (0.005, 0, 0, 0),
)
FAINT = 0.002


def column_views(
    names: Sequence[str], changes: Changes, means: Floats, owners: Integers
) -> Iterator[Family]:
    """One column, then all together. `means` are the coordinates' squared z-scores."""
    best = names[changes.each[:, 0].argmax()]
    yield _view(f"column {best!r}", log_mean_exp(changes.each), 0.05)
    if len(means):
        best = names[owners[means[:, 0].argmax()]]
        yield _view(f"column {best!r}", _any_of(means), 0.04)
    if len(means) > 1:
        shift, stretch = changes.signed**2 / len(names)
        yield _view("the locations of many columns", changes.locations / len(names), 0.045)
        yield _view("the means of many columns", means.mean(0), 0.05)
        yield _view("a common shift of the columns", shift, 0.01)
        yield _view("a common change in the columns' spreads", stretch, 0.03)


def pair_views(names: Sequence[str], pairs: Floats, columns: Integers) -> Iterator[Family]:
    """One correlation, then all together. `pairs` are their squared z-scores."""
    if len(pairs):
        a, b = (names[column] for column in columns[pairs[:, 0].argmax()])
        yield _view(f"the dependence between {a!r} and {b!r}", _any_of(pairs), 0.02)
        yield _view("the correlations of many columns", pairs.mean(0), 0.025)


def summary_views(features: Features, sums: Sums, splits: Splits) -> Iterator[Family]:
    """Distances and principal components. On a line, all but isolation repeat the column."""
    each = find_changes(features.summary_cells, sums.summaries, splits).each
    names = features.summaries.names
    yield _view(names[2], each[2], 0.01)
    if sums.points.shape[1] > 1:
        yield _view(names[0], each[0], 0.025)
        yield _view(names[1], each[1], 0.035)
        yield Family(names[3:], each[3:], 0.01)


def kernel_views(features: Features, sums: Sums, splits: Splits) -> Iterator[Family]:
    """Whole rows at each bandwidth, through each filter of its principal components."""
    spectra = features.kernels.spectra
    ladder = LADDER if sums.points.shape[1] > 1 else LADDER_ON_A_LINE

    def at(rung: int) -> list[Family]:
        spectrum = spectra[rung]
        centred = spectrum.basis.T @ splits.centre(sums.kernels[:, rung])  # components × bins
        squares = np.square(splits.excess(centred))
        strong, even, faint, local = ladder[rung]
        filters = [(spectrum.weights(0.1), strong), (spectrum.weights(0.01), even)]
        if spectrum.resolves(FAINT, float(sums.rows.sum())):
            filters.append((spectrum.weights(FAINT, power=2), faint))
        found = [(one.astype(np.float32) @ squares, weight) for one, weight in filters if weight]
        if local:
            witness = spectrum.at_landmarks * spectrum.weights(0.05).astype(np.float32)
            found.append((_any_of(splits.scores(witness @ centred) ** 2), local))
        return [_view(f"whole rows at bandwidth {spectrum.bandwidth:.3g}", *one) for one in found]

    for views in run(at, range(len(spectra))):
        yield from views


def _view(name: str, statistics: Floats, weight: float) -> Family:
    return Family([name], statistics[None], weight)


def _any_of(squares: Floats) -> Floats:
    """Evidence that one of many z-scores, or a few, have moved."""
    return log_mean_exp(0.45 * squares)
