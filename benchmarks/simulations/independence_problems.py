"""Independent x and y, with the options that `independence_test` needs to be told."""

import numpy as np
import pandas as pd


def _plain(rng, n):
    return rng.normal(size=(n, 2)), rng.standard_cauchy(n), {}


def _ties(rng, n):
    return rng.random(n) < 0.1, rng.poisson(0.3, n), {}


def _sorted(rng, n):
    return np.sort(rng.normal(size=n)), rng.normal(size=n), {}


def _shared(rng, labels):
    return 3 * rng.normal(size=labels.max() + 1)[labels]


def _equal_groups(rng, n):
    groups = np.arange(n // 5 * 5) % (n // 5)
    x, y = (_shared(rng, groups) + rng.normal(size=len(groups)) for _ in "xy")
    return x, y, {"groups": groups}


def _unequal_groups(rng, n):
    groups = (rng.random(n) ** 2 * 30).astype(int)
    return _shared(rng, groups) + rng.normal(size=n), _shared(rng, groups), {"groups": groups}


def _strata(rng, n):
    strata = (rng.random(n) ** 3 * n / 6).astype(int)
    x, y = _shared(rng, strata) + np.exp(_shared(rng, strata) / 3) * rng.normal(size=(2, n))
    return x, y, {"strata": strata}


def _groups_in_strata(rng, n):
    x, y, options = _equal_groups(rng, n)
    strata = options["groups"] % 3
    return x + 5 * strata, y + 5 * strata, options | {"strata": strata}


NULLS = {
    "normal against Cauchy": _plain,
    "ties": _ties,
    "sorted by x": _sorted,
    "groups of 5": _equal_groups,
    "unequal groups, y constant in each": _unequal_groups,
    "strata of all sizes": _strata,
    "groups within strata": _groups_in_strata,
}


def awkward_table(rng, n):
    """Independent columns with heavy tails, blanks, rare values and many levels."""
    makers = {
        "normal": lambda: rng.normal(size=n),
        "Cauchy": lambda: rng.standard_cauchy(n),
        "rare flag": lambda: rng.random(n) < 0.02,
        "mostly zero": lambda: rng.normal(size=n) * (rng.random(n) < 0.1),
        "blanks": lambda: np.where(rng.random(n) < 0.05, np.nan, rng.random(n)),
        "few levels": lambda: pd.Categorical(rng.integers(4, size=n)),
        "many levels": lambda: pd.Categorical(rng.geometric(0.15, n)),
    }
    return pd.DataFrame(
        {f"{name} {copy}": make() for name, make in makers.items() for copy in "abc"}
    )
