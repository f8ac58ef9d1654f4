"""Each view's statistics under every relabelling of a sketch's bins."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import singledispatch
from typing import NamedTuple

import numpy as np

from mercer.inference.two_sample.bayes_factors import column_factors
from mercer.inference.weights import TWO_SAMPLE, UNFITTED
from mercer.inputs import Floats
from mercer.resampling.contrasts import Contrasts
from mercer.resampling.pvalues import Family, log_mean_exp
from mercer.runtime.threads import run, single_blas_thread
from mercer.sketch.kernel import WholeRows
from mercer.sketch.moments import Correlations, Means, Summaries
from mercer.sketch.ranks import Margins
from mercer.sketch.sketch import FeatureSet, Sketch
from mercer.sketch.view import View

FAINT_RIDGE = 0.002
# On a ladder this short, a small clump shows around one landmark at the narrowest bandwidth.
CLUMP_RUNGS = 5


class Statistic(NamedTuple):
    """`values` are names × relabellings, and large ones are evidence. `key` finds its weight."""

    key: str
    names: Sequence[str]
    values: Floats
    share: float = 1.0
    """How much of its weight it gets."""
    parts: Floats = np.empty((0, 0))
    """The statistics that it pools, such as one for each column."""


def statistics(
    sketch: Sketch, relabellings: Floats, weights: Mapping[str, float] = TWO_SAMPLE
) -> dict[str, Family]:
    """Every statistic with a weight, in the order of `weights`. Relabelling 0 is the real one."""
    features, contrasts = sketch.features, Contrasts(relabellings, sketch.mass.astype(float))
    with single_blas_thread():
        found = {
            one.key: one
            for view, sums in zip(features.views, sketch.sums, strict=True)
            for one in view_statistics(view, sums, contrasts, features, weights)
        }
    ordered = (found[key] for key in dict.fromkeys([*weights, *found]) if key in found)
    return {
        one.key: Family(one.names, np.atleast_2d(one.values), weight, one.parts)
        for one in ordered
        if (weight := weights.get(one.key, UNFITTED) * one.share)
    }


@singledispatch
def view_statistics(
    view: View,
    sums: Floats,
    contrasts: Contrasts,
    features: FeatureSet,
    weights: Mapping[str, float],
) -> Iterable[Statistic]:
    """Unless a view registers its own: whether the mean of any of its features has moved."""
    squares = contrasts.scores(contrasts.centre(sums.reshape(len(sums), -1))) ** 2
    if len(squares):
        yield Statistic(name := type(view).__name__, [name], _any_of(squares))


@view_statistics.register(Margins)
def _margins(
    view: Margins, sums: Floats, contrasts: Contrasts, features: FeatureSet, _: object
) -> Iterator[Statistic]:
    found, names = column_factors(view.histograms, sums, contrasts), features.schema.names
    best = names[int(found.each[:, 0].argmax())]
    yield Statistic("column", [f"column {best!r}"], log_mean_exp(found.each), parts=found.each)
    share, (shift, stretch) = _joint_share(features), found.signed**2 / len(names)
    locations = found.locations / len(names)
    yield Statistic("locations", ["the locations of many columns"], locations, share)
    yield Statistic("common shift", ["a common shift of the columns"], shift, share)
    yield Statistic("common stretch", ["a common change in the columns' spreads"], stretch, share)


@view_statistics.register(Means)
def _means(
    view: Means, sums: Floats, contrasts: Contrasts, features: FeatureSet, _: object
) -> Iterator[Statistic]:
    if len(squares := contrasts.scores(contrasts.centre(sums)) ** 2):
        best = features.schema.names[features.scaling.owners[squares[:, 0].argmax()]]
        yield Statistic("column's mean", [f"column {best!r}"], _any_of(squares))
        share = _joint_share(features)
        yield Statistic("means", ["the means of many columns"], squares.mean(0), share)


@view_statistics.register(Correlations)
def _correlations(
    view: Correlations, sums: Floats, contrasts: Contrasts, features: FeatureSet, _: object
) -> Iterator[Statistic]:
    if len(squares := contrasts.scores(contrasts.centre(sums)) ** 2):
        a, b = (features.schema.columns[one].name for one in view.columns[squares[:, 0].argmax()])
        best, share = f"the dependence between {a!r} and {b!r}", _joint_share(features)
        yield Statistic("correlation", [best], _any_of(squares), share, squares)
        yield Statistic(
            "correlations", ["the correlations of many columns"], squares.mean(0), share
        )


@view_statistics.register(WholeRows)
def _whole_rows(
    view: WholeRows,
    sums: Floats,
    contrasts: Contrasts,
    features: FeatureSet,
    weights: Mapping[str, float],
) -> Iterator[Statistic]:
    """The spectrally regularised MMD² at each bandwidth, under several filters."""
    spectra = view.kernels.spectra
    space = "rows" if len(features.scaling.owners) > 1 else "line"

    def at(rung: int) -> list[Statistic]:
        spectrum, key = spectra[rung], f"{space} {rung}"
        centred = spectrum.basis.T @ contrasts.centre(sums[:, rung])  # components × bins
        squares = np.square(contrasts.excess(centred))
        filters = {"strong": spectrum.weights(0.1), "even": spectrum.weights(0.01)}
        if spectrum.resolves(FAINT_RIDGE, float(contrasts.mass.sum())):
            filters["faint"] = spectrum.weights(FAINT_RIDGE, power=2)
        found = {f"{key} {name}": one.astype(np.float32) @ squares for name, one in filters.items()}
        local = "clump" if rung + 1 == len(spectra) <= CLUMP_RUNGS else f"{key} local"
        if weights.get(local):
            witness = spectrum.at_landmarks * spectrum.weights(0.05).astype(np.float32)
            found[local] = _any_of(contrasts.scores(witness @ centred) ** 2)
        names = [f"whole rows at bandwidth {spectrum.bandwidth:.3g}"]
        return [Statistic(key, names, values) for key, values in found.items()]

    for each in run(at, range(len(spectra))):
        yield from each


@view_statistics.register(Summaries)
def _summaries(
    view: Summaries, sums: Floats, contrasts: Contrasts, features: FeatureSet, _: object
) -> Iterator[Statistic]:
    factors, share = column_factors(view.histograms, sums, contrasts).each, _joint_share(features)
    yield Statistic("radius", ["distance from the centre"], factors[0], share)
    yield Statistic("mahalanobis", ["Mahalanobis distance from the centre"], factors[1], share)
    yield Statistic("isolation", ["distance from other rows"], factors[2])
    names = [f"principal component {axis + 1}" for axis in view.shown]
    yield Statistic("components", names, factors[3:], share)


def _joint_share(features: FeatureSet) -> float:
    """With few coordinates, a view of them together mostly repeats the views of each."""
    return 1 - 1 / max(len(features.scaling.owners), 1)


def _any_of(squares: Floats) -> Floats:
    """A log Bayes factor, up to a constant, for a shift in one or a few of many z-scores."""
    return log_mean_exp(0.45 * squares)
