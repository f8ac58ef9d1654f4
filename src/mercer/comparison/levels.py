"""Changes in shares: of blanks, of a category's levels, and of any part of a column."""

from typing import NamedTuple

import numpy as np

from mercer.comparison.result import Change
from mercer.inputs import Floats, Integers
from mercer.report.numbers import cell, percent, shares_moved
from mercer.schema.schema import Column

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


def best_of(scores: Floats, looks: int) -> Floats:
    """The z-score of one look that is as surprising as the best of so many."""
    alone: Floats = np.sqrt(np.maximum(scores**2 - 2 * np.log(looks), 1e-3 * scores**2))
    return alone


def count_values(x: Floats, y: Floats) -> tuple[Floats, Integers, Integers]:
    """The distinct values of two sorted columns, and how often each has them."""
    pooled = np.concatenate([x, y])
    order = np.argsort(pooled, kind="stable")  # one merge of the two runs
    pooled = pooled[order]
    lasts = np.flatnonzero(np.diff(pooled, append=np.inf))
    in_x = np.diff(np.cumsum(order < len(x))[lasts], prepend=0)
    return pooled[lasts], in_x, np.diff(lasts, prepend=-1) - in_x


def blanks(x: Floats, y: Floats) -> Finding:
    """The change in how often a column is blank."""
    in_x, in_y = (np.isnan(side).sum() for side in (x, y))
    text = f"blank {shares_moved(in_x / len(x), in_y / len(y))}"
    return Finding(abs(float(share_scores(in_x, len(x), in_y, len(y)))), Change("blanks", text))


def levels(column: Column, x: Floats, y: Floats) -> list[Finding]:
    """The levels that grew, shrank, are new and are gone, as shares of what is not blank."""
    values, in_x, in_y = count_values(x, y)
    scores = share_scores(in_x, len(x), in_y, len(y))
    strengths = best_of(scores, max(len(values) // 2, 1))

    def show(level: int) -> str:
        name = cell(column, values[level])
        before, after = in_x[level] / len(x), in_y[level] / len(y)
        shares = shares_moved(before, after) if before and after else percent(before + after)
        return f"{name} {shares}" if column.kind == "boolean" else f"“{name}” {shares}"

    findings = []
    for word, members, together in [
        ("grew", (scores > 0) & (in_x > 0), 0.0),
        ("shrank", (scores < 0) & (in_y > 0), 0.0),
        ("new", in_x == 0, _unseen_score(in_y, in_x)),
        ("gone", in_y == 0, _unseen_score(in_x, in_y)),
    ]:
        if len(found := np.flatnonzero(members)):
            found = found[np.argsort(-strengths[found], kind="stable")]
            if together < CLEAR:
                found = found[: max(1, np.count_nonzero(strengths[found] >= CLEAR))]
            more = f" and {len(found) - MOST_LEVELS:,} more" if len(found) > MOST_LEVELS else ""
            text = f"{word}: {', '.join(map(show, found[:MOST_LEVELS]))}{more}"
            strength = round(max(float(strengths[found[0]]), together), 6)  # mirror images tie
            findings.append(Finding(strength, Change("levels", text)))
    return findings


def _unseen_score(own: Integers, other: Integers) -> float:
    """Whether more rows have levels that the other side lacks than rare levels would explain."""
    # By chance, their share is about that of the other side's levels seen once (Good and Turing).
    by_chance = np.minimum(np.count_nonzero(other == 1) * 3 // 2, other.sum())
    return float(share_scores(by_chance, other.sum(), own[other == 0].sum(), own.sum()))
