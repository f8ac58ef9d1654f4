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
from mercer.inputs import Floats

# For each bandwidth, widest first, the weights of four views: the strong components, all down to
# 1% of the variance, the faint ones alone, and the witness function around any one landmark.
LADDER = (
    (0.08, 0.06, 0.01, 0),
    (0.03, 0.035, 0.005, 0),
    (0.02, 0.015, 0.08, 0),
    (0.03, 0.18, 0.045, 0),
    (0.18, 0.03, 0.03, 0.01),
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
# A small clump shows around one landmark at the narrowest bandwidth, however short the ladder.
CLUMP_WEIGHT = 0.06
CLUMP_RUNGS = 5


def all_views(
    features: Features,
    sums: Sums,
    splits: Splits,
    names: Sequence[str],
    changes: Changes,
    pairs: Floats,
) -> Iterator[Family]:
    """Every family, those first that say most about where a difference is."""
    means = splits.scores(splits.centre(sums.points)) ** 2
    summaries = find_changes(features.summary_cells, sums.summaries, splits).each
    centre, mahalanobis, isolation, *axes = features.summaries.names
    # With few coordinates, a view of them together mostly repeats the others.
    several = 1 - 1 / max(len(means), 1)

    best = names[int(changes.each[:, 0].argmax())]
    yield _view(f"column {best!r}", log_mean_exp(changes.each), 0.05)
    if len(means):
        best = names[features.scaling.owners[means[:, 0].argmax()]]
        yield _view(f"column {best!r}", _any_of(means), 0.04)
    if several:
        locations, (shift, stretch) = changes.locations / len(names), changes.signed**2 / len(names)
        yield _view("the locations of many columns", locations, 0.065 * several)
        yield _view("the means of many columns", means.mean(0), 0.07 * several)
        yield _view("a common shift of the columns", shift, 0.01 * several)
        yield _view("a common change in the columns' spreads", stretch, 0.03 * several)
    if len(pairs):
        a, b = (names[column] for column in features.products.columns[pairs[:, 0].argmax()])
        yield _view(f"the dependence between {a!r} and {b!r}", _any_of(pairs), 0.02 * several)
        yield _view("the correlations of many columns", pairs.mean(0), 0.025 * several)
    yield from _kernel_views(features, sums, splits)
    yield _view(isolation, summaries[2], 0.01)
    if several:
        yield _view(centre, summaries[0], 0.025 * several)
        yield _view(mahalanobis, summaries[1], 0.035 * several)
        yield Family(axes, summaries[3:], 0.01 * several)


def _kernel_views(features: Features, sums: Sums, splits: Splits) -> Iterator[Family]:
    """Whole rows at each bandwidth, through each filter of its principal components."""
    spectra = features.kernels.spectra
    ladder = LADDER if sums.points.shape[1] > 1 else LADDER_ON_A_LINE

    def at(rung: int) -> list[Family]:
        spectrum = spectra[rung]
        centred = spectrum.basis.T @ splits.centre(sums.kernels[:, rung])  # components × bins
        squares = np.square(splits.excess(centred))
        strong, even, faint, local = ladder[rung]
        if rung + 1 == len(spectra) <= CLUMP_RUNGS:
            local = CLUMP_WEIGHT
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
