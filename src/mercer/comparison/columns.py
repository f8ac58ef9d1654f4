"""Which columns changed, and how."""

from collections.abc import Sequence

import numpy as np

from mercer.comparison.distribution import distribution
from mercer.comparison.excerpt import Excerpt
from mercer.comparison.levels import CLEAR, Finding, blanks, levels
from mercer.comparison.numeric import numbers
from mercer.comparison.result import ColumnResult
from mercer.comparison.sensitivity import error_inflation
from mercer.inputs import Floats
from mercer.resampling.pvalues import minus_log_p, step_down
from mercer.runtime.threads import run
from mercer.schema.schema import Column

DRAWN_COLUMNS = 24
# In many rows, every side effect of a change is significant too. Under these shares, it is dropped.
SLIGHT = {"location": 1 / 8, "spread": 1 / 8, "shape": 1 / 4}
UNSEEN = "a change too small to describe from a sample of the rows"


def rank_columns(statistics: Floats, pvalue: float) -> dict[int, float]:
    """Each column's adjusted p-value, the most changed first. None is below the test's own."""
    pvalues = np.maximum(step_down(minus_log_p(statistics)), pvalue)
    return {int(one): float(pvalues[one]) for one in np.lexsort((-statistics[:, 0], pvalues))}


def describe_columns(
    columns: Sequence[Column], pvalues: dict[int, float], x: Excerpt, y: Excerpt
) -> dict[int, ColumnResult]:
    """Every column, ranked anew. The changed ones lead, and the excerpts describe just those."""
    ranked, count = list(pvalues), x.described.shape[1]
    clear = CLEAR * np.maximum(error_inflation(x, y), 1) if count else np.empty(0)
    is_whole = all(len(side.described) == len(side.sample) for side in (x, y))

    def sides(place: int) -> list[Floats]:
        return [np.sort(side.described[:, place].astype(np.float64)) for side in (x, y)]

    def find(place: int) -> list[Finding]:
        return find_changes(columns[ranked[place]], *sides(place), clear=clear[ranked[place]])

    found = list(run(find, range(count)))
    strengths = [findings[0].strength for findings in found]
    # Large changes all reach the smallest p-value, and the test's statistic levels off as well.
    order = sorted(range(count), key=lambda place: (pvalues[ranked[place]], -strengths[place]))
    results = {}
    for rank, place in enumerate(order):
        column, pvalue = columns[ranked[place]], pvalues[ranked[place]]
        is_seen = is_whole or strengths[place] >= CLEAR
        changes = tuple(finding.change for finding in found[place] if is_seen)
        description = "; ".join(change.text for change in changes) or UNSEEN
        drawn = distribution(column, *sides(place)) if rank < DRAWN_COLUMNS else None
        results[ranked[place]] = ColumnResult(
            column.name, column.kind, pvalue, True, description, changes, drawn
        )
    return results | {
        one: ColumnResult(columns[one].name, columns[one].kind, pvalues[one], changed=False)
        for one in ranked[count:]
    }


def find_changes(column: Column, x: Floats, y: Floats, *, clear: float = CLEAR) -> list[Finding]:
    """The strongest change between two sorted columns, and others whose z-score reaches `clear`."""
    findings = [blanks(x, y)]
    x, y = x[x == x], y[y == y]
    if len(x) and len(y):
        findings += (levels if column.kind in ("category", "boolean") else numbers)(column, x, y)
    first, *others = sorted(findings, key=lambda finding: (finding.is_aside, -finding.strength))
    return [first] + [
        finding
        for finding in others
        if finding.strength >= max(clear, SLIGHT.get(finding.change.aspect, 0) * first.strength)
    ]
