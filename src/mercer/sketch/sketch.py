"""A FeatureSet, fitted without labels, and the Sketch that it makes of a Dataset."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mercer import storage
from mercer.data.sample import Batch, Dataset
from mercer.inputs import Floats, Integers
from mercer.resampling.designs import Bins, Dealer
from mercer.runtime.threads import single_blas_thread
from mercer.schema.schema import Column, Schema, SetAside
from mercer.sketch.kernel import KernelFeatures, Spectrum, WholeRows
from mercer.sketch.moments import Correlations, Means, Summaries
from mercer.sketch.ranks import Histograms, Margins
from mercer.sketch.scaling import RobustScaling
from mercer.sketch.view import Rows, View
lazy from mercer.engine.torch import devices
lazy from mercer.schema.rules import Rule

VIEWS: list[type[View]] = [Margins, Means, Correlations, WholeRows, Summaries]
FORMAT, FORMAT_VERSION = "mercer sketch", 1


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """Every view, fitted to one pilot. `features[Margins]` is the view of that class."""

    schema: Schema
    scaling: RobustScaling
    views: tuple[View, ...]

    @classmethod
    def fit(cls, pilot: Floats, schema: Schema) -> Self:
        """Fit each of `VIEWS` to pooled rows in random order."""
        with single_blas_thread():
            scaling = RobustScaling.fit(pilot, schema.columns)
            rows = Rows(pilot, np.zeros(len(pilot), np.intp), schema.columns, scaling)
            return cls(schema, scaling, tuple(view.fit(rows) for view in VIEWS))

    def __getitem__[V: View](self, kind: type[V]) -> V:
        return next(view for view in self.views if isinstance(view, kind))

    def sketch(self, data: Dataset, bins: Bins) -> Sketch:
        """One pass over each sample, in any order, on threads or on Dask's workers."""
        with single_blas_thread():
            parts = [
                sample.reduce(partial(self._sum_batch, dealer), partial(_add_filled, bins.count))
                for sample, dealer in zip(data.samples, bins.dealers, strict=True)
            ]
        # No bin has rows of two samples, so nothing is rounded here.
        mass, *sums = _add(bins.count, parts, np.result_type(*(one.sums[0] for one in parts)))
        return Sketch(self, np.arange(bins.count), mass, tuple(sums))

    def _sum_batch(self, dealer: Dealer, batch: Batch) -> _Partial:
        bins = dealer(batch)
        counts = np.bincount(bins)
        filled, order = np.flatnonzero(counts), np.argsort(bins, kind="stable")
        bins, columns = np.repeat(np.arange(len(filled)), counts[filled]), self.schema.columns
        values: Any = batch.values
        if not isinstance(values, np.ndarray):  # a tensor on an accelerator
            send = partial(devices.to_device, like=values)
            scaling, *views = storage.map_arrays(send, (self.scaling, *self.views))
            rows = Rows(values[order], bins, columns, scaling)
            sums = [devices.to_host(view.sums(rows)) for view in views]
        else:
            rows = Rows(values.take(order, axis=0), bins, columns, self.scaling)
            sums = [view.sums(rows) for view in self.views]
        return _Partial(filled, [counts[filled].astype(np.float32), *sums])


@dataclass(frozen=True, eq=False)
class Sketch:
    """Embedded samples: each bin's mass, and each view's features summed over its rows.

    A bin's sums over its mass are its mean embedding. `bins` are their numbers, ascending.
    """

    features: FeatureSet
    bins: Integers
    mass: Floats
    sums: tuple[Floats, ...]

    def __add__(self, other: Sketch) -> Sketch:
        """The sketch of the rows of both. Bins with the same number become one."""
        if not storage.same_record(self.features, other.features):
            raise ValueError("only sketches that one FeatureSet made can be added")
        bins = np.union1d(self.bins, other.bins)
        terms = [
            _Partial(bins.searchsorted(one.bins), [one.mass, *one.sums]) for one in (self, other)
        ]
        mass, *sums = _add(len(bins), terms, np.float64)
        return Sketch(self.features, bins, mass, tuple(sums))

    def select(self, bins: ArrayLike) -> Sketch:
        """The sketch of the bins with these numbers."""
        if len(absent := np.setdiff1d(bins, self.bins)):
            raise ValueError(f"the sketch has no bin {absent[0]}")
        kept = np.isin(self.bins, bins)
        sums = tuple(one[kept] for one in self.sums)
        return Sketch(self.features, self.bins[kept], self.mass[kept], sums)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it with its features and their schema. Its landmarks are real rows, scaled."""
        storage.save_record(path, self, FORMAT, FORMAT_VERSION)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Sketch:
        """Read what `save` wrote. The file holds no code."""
        parts = FeatureSet, RobustScaling, Histograms, KernelFeatures, Spectrum, *VIEWS
        classes = cls, *parts, Schema, Column, SetAside, Rule
        sketch: Sketch = storage.load_record(path, classes, FORMAT, FORMAT_VERSION)
        return sketch


class _Partial(NamedTuple):
    """The mass and the sums of only the `filled` bins, which is all that a worker need send."""

    filled: Integers
    sums: Sequence[Floats]


def _add(count: int, terms: Iterable[_Partial], dtype: DTypeLike) -> list[Floats]:
    """The mass and the sums of all `count` bins."""
    totals: list[Floats] = []
    for filled, sums in terms:
        totals = totals or [np.zeros((count, *part.shape[1:]), dtype) for part in sums]
        # Runs of consecutive bins are added in place, as slices.
        starts = np.flatnonzero(np.diff(filled, prepend=-2) > 1)
        for start, stop in pairwise([*starts, len(filled)]):
            for total, part in zip(totals, sums, strict=True):
                total[filled[start] : filled[stop - 1] + 1] += part[start:stop]
    return totals


def _add_filled(count: int, terms: Iterable[_Partial]) -> _Partial:
    first = list(islice(terms := iter(terms), 2))
    if len(first) == 1:
        return first[0]
    totals = _add(count, chain(first, terms), np.float64)
    filled = np.flatnonzero(totals[0])
    return _Partial(filled, [part[filled] for part in totals])
