"""The adaptive two-sample test."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from mercer.data.pair import as_pair
from mercer.inference.adaptive.combine import combine
from mercer.inference.adaptive.evidence import Evidence, gather_evidence
from mercer.inputs import Data, Floats, Seed, check_count

MOST_RESAMPLES = 1_000_000


@dataclass(frozen=True, eq=False)
class TwoSampleResult:
    """The outcome of `two_sample_test`.

    Attributes
    ----------
    statistic
        The evidence of all views together, on the scale of −log p. It is no effect size.
    pvalue
        The share of splits, the real one included, whose statistic is at least as large.
    smallest_pvalue
        The smallest p-value that these rows, groups and resamples could have given.
    view
        The view that added most to the statistic, in words. None if the p-value is 1.
    null_distribution
        The statistic under each other split. Few rows or groups allow fewer than `n_resamples`.
    """

    statistic: float
    pvalue: float
    smallest_pvalue: float
    view: str | None
    null_distribution: Floats = field(repr=False)

    @classmethod
    def from_evidence(cls, evidence: Evidence) -> Self:
        """Combine every view into one verdict."""
        combined = combine(evidence.families)
        null = combined.null_distribution
        return cls(combined.statistic, combined.pvalue, 1 / (1 + len(null)), combined.view, null)

    def plot(self, ax: Any = None) -> Any:
        """Draw the null distribution with the observed statistic, and return the axes."""
        from mercer.report.plots import plot_null

        return plot_null(self, ax=ax)


def two_sample_test(
    x: Data, y: Data, *, groups: Data = None, n_resamples: int = 999, rng: Seed = None
) -> TwoSampleResult:
    """Test whether two samples come from the same distribution, with no kernel to choose."""
    check_count(n_resamples, "n_resamples", maximum=MOST_RESAMPLES)
    pair = as_pair(x, y, groups=groups)
    return TwoSampleResult.from_evidence(
        gather_evidence(pair, n_resamples, np.random.default_rng(rng))
    )
