"""Kernel ridge on Dask collections: a pilot makes every choice, and workers sum over all rows."""

# mypy: allow-untyped-calls
import math
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import dask.array as da
import numpy as np

from mercer.data.lazy import Lazy, block_rows, blocks, lazy_rows, stand_in
from mercer.embedding.nystrom import Basis, Sums
from mercer.embedding.ridge import Ridge, RidgeFit, fit_sums, least_of
from mercer.inputs import Data, Floats, column_names
from mercer.kernels.base import Kernel
from mercer.learn.base import as_targets, as_weights, check_length, landmark_count
from mercer.learn.rows import LANDMARKS
from mercer.learn.scaling import Scaling
from mercer.learn.training import Training
from mercer.runtime.cluster import map_on_workers, mercer_map, reduce_on_workers, total

PILOT_ROWS = 1 << 16

Gather: TypeAlias = Callable[[Floats, Floats, Floats, np.random.Generator], Training]


@dataclass(frozen=True, eq=False)
class Pilot(Training):
    """A uniform sample of `every` row, target and weight. The workers solve on all of them."""

    every: tuple[Lazy, Lazy, Lazy]

    def solve(
        self,
        kernel: Kernel,
        ridge: Ridge,
        landmarks: int | None,
        *,
        scaling: Scaling,
        rows: int | None = None,
        **options: bool,
    ) -> RidgeFit:
        if rows is not None:
            return super().solve(kernel, ridge, landmarks, scaling=scaling, rows=rows, **options)
        centres = scaling(self.x[self.distinct[:landmarks]])
        basis = Basis.among(kernel, centres, ridge=least_of(ridge))
        offset = options["intercept"] * np.average(self.y, axis=0, weights=self.weights)
        offset /= self.units
        sum_block = partial(_sum_block, basis, scaling, self.units, offset)
        sums = reduce_on_workers(sum_block, blocks(*self.every), _total)
        assert sums is not None
        sample = scaling(self.x), self.weights / sums.squares[-1, -1]
        fit = fit_sums(basis, sums, sample, ridge=ridge, intercept=options["intercept"])
        return replace(fit, intercept=fit.intercept + offset, factors=(), units=self.units)


def draw_pilot(
    X: Data, y: Data, sample_weight: Data, landmarks: Any, rng: np.random.Generator
) -> tuple[Data, Data, Data, Gather]:
    """`fit`'s three arguments for a sample of the rows, and what replaces `Training.gather`."""
    if landmarks is None:
        raise ValueError(
            "landmarks=None solves exactly, with every row in one place; use landmarks='auto', "
            "or pass X.compute()"
        )
    x = lazy_rows(X, "X")
    count, width = x.shape
    shape = as_targets(y, count)[1] if y is None else np.shape(stand_in(y))[1:]
    targets = lazy_rows(y, "y")
    check_length(targets, "y", count)
    every = x, targets, _lazy_weights(sample_weight, x)
    fewest = 2 * (landmark_count(landmarks, count, LANDMARKS) or count)
    size = max(fewest, min(PILOT_ROWS, block_rows(width)))
    gather: Gather = Training.gather
    pilot = every
    if size < count:
        positions = np.sort(rng.choice(count, size, replace=False))
        pilot = x[positions], targets[positions], every[2][positions]
        gather = lambda *sample: Pilot(**vars(Training.gather(*sample)), every=every)  # noqa: E731
    rows, values, weights = da.compute(*pilot)
    names = column_names(stand_in(X))
    table = type(stand_in(X))(rows, columns=names) if names else rows
    return table, values.reshape(len(values), *shape), weights, gather


def predict(model: Any, X: Data) -> Lazy:
    """`model.predict` of each block of `X`, not yet computed."""
    names = getattr(model, "feature_names_in_", None)
    rows = lazy_rows(X, "X", columns=None if names is None else tuple(names))
    # One row shows the shape of a prediction, and whether the model takes these columns.
    shape = model.predict(np.zeros((1, rows.shape[1]))).shape[1:]
    each = partial(_predict, deepcopy(model), math.prod(shape))
    flat = rows.map_blocks(each, chunks=(rows.chunks[0], math.prod(shape)), meta=np.empty((0, 0)))
    return flat if shape else flat[:, 0]


def _lazy_weights(sample_weight: Data, x: Lazy) -> Lazy:
    if sample_weight is None or isinstance(sample_weight, Real):
        return da.full((len(x), 1), as_weights(sample_weight, 1)[0], chunks=(x.chunks[0], 1))
    weights = lazy_rows(sample_weight, "sample_weight")
    check_length(weights, "sample_weight", len(x))
    if min(map_on_workers(np.min, blocks(weights))) < 0:
        raise ValueError("sample_weight has a negative value; 0 drops a row")
    return weights


def _sum_block(
    basis: Basis,
    scaling: Scaling,
    units: Floats | float,
    offset: Floats,
    x: Floats,
    y: Floats,
    weights: Floats,
) -> Sums | None:
    kept = np.flatnonzero(weights)
    if not len(kept):
        return None
    return basis.sums(
        scaling(x[kept]), y[kept] / units - offset, weights[kept, 0].astype(np.float64)
    )


def _total(terms: Iterable[Sums | None]) -> Sums | None:
    present = [term for term in terms if term is not None]
    return total(present) if present else None


def _predict(model: Any, outputs: int, rows: Floats) -> Floats:
    return np.reshape(mercer_map(model.predict, rows) if len(rows) else [], (len(rows), outputs))
