"""Changes in shares: of blanks, of a category's levels, and of any part of a column."""

from typing import NamedTuple

import numpy as np

from mercer.comparison.figures import cell, percent, shares_moved
from mercer.comparison.result import Change
from mercer.data.sample import Column
from mercer.inputs import Floats, Integers

CLEAR = 2.8
"""The z-score from which a change is worth a mention."""
MOST_LEVELS = 3


class Finding(NamedTuple):
    """A change, and its z-score after allowing for the search that found it.

    An aside makes sense only after another change.
    """

    strength: float
    change: Change
    is_aside: bool = False


def share_scores(in_x: Integers, n: int, in_y: Integers, m: int) -> Floats:
    """The signed root of the likelihood ratio that a share is the same in n rows and in m."""
    pooled = (in_x + in_y) / (n + m)
    ratio = np.zeros(np.shape(pooled))
    for count, rows in (in_x, n), (in_y, m):
        for seen, due in (count, rows * pooled), (rows - count, rows * (1 - pooled)):
            ratio += 2 * seen * np.log(np.maximum(seen, 1e-9) / np.maximum(due, 1e-9))
    scores: Floats = np.sign(in_y * float(n) - in_x * float(m)) * np.sqrt(np.maximum(ratio, 0))
    return scores


def best_of(score: float, looks: int) -> float:
    """The z-score of one look that is as surprising as the best of so many."""
    return float(np.sqrt(max(score**2 - 2 * np.log(looks), 1e-3 * score**2)))


def count_values(x: Floats, y: Floats) -> tuple[Floats, Integers, Integers]:
    """The distinct values of two sorted columns, and how often each has them."""
    values = np.union1d(x, y)
    in_x, in_y = (np.diff(np.searchsorted(side, values, "right"), prepend=0) for side in (x, y))
    return values, in_x, in_y


def blanks(x: Floats, y: Floats) -> Finding:
    """The change in how often a column is blank."""
    in_x, in_y = (np.isnan(side).sum() for side in (x, y))
    text = f"blank {shares_moved(in_x / len(x), in_y / len(y))}"
    return Finding(abs(float(share_scores(in_x, len(x), in_y, len(y)))), Change("blanks", text))


def levels(column: Column, x: Floats, y: Floats) -> list[Finding]:
    """The levels that are new, gone, grew and shrank, as shares of the values that are not blank."""
    values, in_x, in_y = count_values(x, y)
    scores = share_scores(in_x, len(x), in_y, len(y))
    findings = []
    for word, own, other in ("new", in_y, in_x), ("gone", in_x, in_y):
        if len(found := np.flatnonzero(other == 0)):
            found = found[np.argsort(-own[found], kind="stable")]
            shown = [
                f"{_name(column, values[level])} {percent(own[level] / own.sum())}"
                for level in found[:MOST_LEVELS]
            ]
            # Rare levels miss a side by chance: about as many rows as it has levels seen once.
            by_chance = min(np.count_nonzero(other == 1) * 3 // 2, other.sum())
            score = share_scores(np.array(by_chance), other.sum(), own[found].sum(), own.sum())
            strength = max(float(score), best_of(np.abs(scores[found]).max(), len(values)))
            text = f"{word}: {_listed(shown, len(found))}"
            findings.append(Finding(strength, Change("levels", text)))
    for word, signed in ("grew", scores), ("shrank", -scores):
        found = np.flatnonzero((signed > 0) & (in_x > 0) & (in_y > 0))
        if len(found):
            found = found[np.argsort(-signed[found], kind="stable")]
            strengths = [best_of(one, max(len(values) // 2, 1)) for one in signed[found[:1000]]]
            count = max(1, sum(strength >= CLEAR for strength in strengths))
            shown = [
                f"{_name(column, values[level])} "
                + shares_moved(in_x[level] / len(x), in_y[level] / len(y))
                for level in found[: min(count, MOST_LEVELS)]
            ]
            text = f"{word}: {_listed(shown, count)}"
            findings.append(Finding(round(strengths[0], 6), Change("levels", text)))
    return findings


def _name(column: Column, value: float) -> str:
    return f"“{cell(column, value)}”" if column.kind != "boolean" else cell(column, value)


def _listed(shown: list[str], count: int) -> str:
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")
