"""The adaptive two-sample test."""

from dataclasses import dataclass

import numpy as np

from mercer.data.open import open_data
from mercer.data.sample import Dataset
from mercer.inference.result import Result
from mercer.inference.two_sample.statistics import statistics
from mercer.inputs import Labels, Seed, TableLike, as_generator
from mercer.resampling.designs import exchangeable
from mercer.resampling.draws import check_resamples
from mercer.resampling.pvalues import Family, combine
from mercer.sketch.sketch import FeatureSet

# Every view's statistic is held for every resample.
MOST_RESAMPLES = 100_000


@dataclass(frozen=True, eq=False)
class TwoSampleResult(Result):
    """The outcome of `two_sample_test`.

    Attributes
    ----------
    statistic
        The evidence of all views together, on the scale of −log p. It is no effect size.
    pvalue
        The share of splits, the real one included, whose statistic is at least as large.
    null_distribution
        The statistic under each other split. Few rows or groups allow fewer than `n_resamples`,
        and then every possible split is used once.
    smallest_pvalue
        The smallest p-value that these rows, groups and resamples could have given.
    view
        Where the evidence is strongest, such as "column 'age'". None if the p-value is 1.
    left_out
        A table's columns that were not tested: identifiers, free text, timestamps, and those
        that the other table lacks.
    """

    smallest_pvalue: float
    view: str | None
    left_out: tuple[str, ...] = ()


def two_sample_test(
    x: TableLike,
    y: TableLike,
    *,
    groups: Labels | None = None,
    n_resamples: int = 999,
    rng: Seed = None,
) -> TwoSampleResult:
    """Test whether two samples come from the same distribution, with no kernel to choose.

    The test looks through many views: each column, pairs of columns, and whole rows by the
    spectrally regularised MMD², δᵀ(V + λ)⁻¹δ, at a ladder of bandwidths. Its statistic is
    log Σ wᵥ / pᵥ over the views' p-values, and is itself calibrated by permutation. No choice
    depends on which sample a row is in, so the level is exact. Time is linear in the rows.

    Parameters
    ----------
    x, y
        Arrays, tables or paths, with at least 2 rows each. Columns need no scaling. In a table
        they may hold categories, and a blank is a value of its own.
    groups
        For rows that belong together: a pair of label arrays, or a column's name. Groups move
        whole, and one with rows in both samples exchanges them. Paired data is `(ids, ids)`.
    n_resamples
        How many other splits to draw. The smallest p-value is 1 / (n_resamples + 1).
    rng
        A seed or a generator.

    Examples
    --------
    >>> import numpy as np
    >>> x, y = np.random.default_rng(0).normal(size=(2, 500, 20))
    >>> y[:, 7] *= 1.5
    >>> result = two_sample_test(x, y, rng=0)
    >>> result.pvalue, result.view
    (0.001, "column '7'")
    """
    check_resamples(n_resamples, MOST_RESAMPLES)
    data = open_data([x, y], groups=groups, place="device")
    result, _, _ = run_test(data, n_resamples, as_generator(rng))
    return result


def run_test(
    data: Dataset, n_resamples: int, rng: np.random.Generator
) -> tuple[TwoSampleResult, FeatureSet, dict[str, Family]]:
    """The whole pipeline, in two passes over the rows. It also gives what explains the result."""
    design = exchangeable(data, rng)
    relabellings = design.relabellings(n_resamples, rng)
    features = FeatureSet.fit(data.pilot(rng), data.schema)
    families = statistics(features.sketch(data, design.bins), relabellings)
    found = combine(families.values())
    result = TwoSampleResult(
        found.statistic,
        found.pvalue,
        found.null_distribution,
        method="permutation",
        smallest_pvalue=1 / len(relabellings),
        view=found.view,
        left_out=sum(data.unmatched, tuple(one.name for one in data.schema.set_aside)),
    )
    return result, features, families
