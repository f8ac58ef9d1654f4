"""How much each view counts in the adaptive tests. Only the weights' ratios matter.

Any weights give an exact level; they decide the power. The two-sample test's were fitted by
simulation. `python -m benchmarks.weights` fits them again, and shows whether that gains power.
"""

FILTERS = ("strong", "even", "faint", "local")
# For each bandwidth, widest first, a weight for each filter of the kernel's principal components:
# the strong ones, all down to 1% of the variance, the faint ones alone, and the witness function
# around any one landmark.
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

# Those come first that say most about where a difference is: a result names the first clear one.
TWO_SAMPLE: dict[str, float] = {
    "column": 0.05,
    "column's mean": 0.04,
    "locations": 0.065,
    "means": 0.07,
    "common shift": 0.01,
    "common stretch": 0.03,
    "correlation": 0.02,
    "correlations": 0.025,
    **{
        f"{space} {rung} {name}": weight
        for space, ladder in {"rows": LADDER, "line": LADDER_ON_A_LINE}.items()
        for rung, weights in enumerate(ladder)
        for name, weight in zip(FILTERS, weights, strict=True)
    },
    "clump": 0.06,
    "isolation": 0.01,
    "radius": 0.025,
    "mahalanobis": 0.035,
    "components": 0.01,
}
UNFITTED = 0.03
"""The weight of a statistic that is not listed above."""

# Within one column, the prior of each kind of change. These are set by judgement, not fitted.
COLUMN_PRIORS = {
    "location": 0.25,
    "spread": 0.25,
    "location and spread": 0.05,
    "coarse shape": 0.1,
    "fine shape": 0.1,
    "shape alone": 0.1,
    "blanks": 0.1,
    "many cells": 0.05,
    "one cell": 0.05,
    "one tail": 0.15,
}

TRENDS = 0.3
"""The independence test's share for trends in ranks: few views, but the commonest dependence."""

BY_ROUGHNESS = (0.5, 0.27, 0.1, 0.13)
"""The shares of the level in the tests by moments: for trends, then for ever rougher features.

Given z, the last is for trends whose sign changes with z.
"""
