"""Which columns changed, and how."""

from collections.abc import Sequence

import numpy as np

from mercer.comparison.distribution import distribution
from mercer.comparison.excerpt import Excerpt
from mercer.comparison.levels import CLEAR, blanks, levels
from mercer.comparison.numeric import numbers
from mercer.comparison.result import Change, ColumnResult
from mercer.comparison.sensitivity import error_inflation
from mercer.data.sample import Column
from mercer.engine.parallel import run
from mercer.inference.adaptive.combine import surprise
from mercer.inference.stepdown import step_down
from mercer.inputs import Floats

DRAWN_COLUMNS = 24
UNSEEN = "a change too small to describe from a sample of the rows"


def rank_columns(statistics: Floats, pvalue: float) -> dict[int, float]:
    """Each column's adjusted p-value, the most changed first. None is below the test's own."""
    pvalues = np.maximum(step_down(surprise(statistics)), pvalue)
    return {int(one): float(pvalues[one]) for one in np.lexsort((-statistics[:, 0], pvalues))}


def describe_columns(
    columns: Sequence[Column], pvalues: dict[int, float], x: Excerpt, y: Excerpt
) -> tuple[ColumnResult, ...]:
    """The ranked columns. The changed ones lead, and are those that the excerpts describe."""
    ranked, changed = list(pvalues), x.described.shape[1]
    inflation = np.maximum(error_inflation(x, y), 1) if changed else np.ones(0)
    is_whole = all(len(side.described) == len(side.sample) for side in (x, y))

    def describe(rank: int) -> ColumnResult:
        column, pvalue = columns[ranked[rank]], pvalues[ranked[rank]]
        sides = [np.sort(side.described[:, rank]).astype(np.float64) for side in (x, y)]
        changes = find_changes(column, *sides, CLEAR * inflation[ranked[rank]], is_whole=is_whole)
        description = "; ".join(change.text for change in changes) or UNSEEN
        drawn = distribution(column, *sides) if rank < DRAWN_COLUMNS else None
        return ColumnResult(column.name, column.kind, pvalue, True, description, changes, drawn)

    others = [
        ColumnResult(columns[one].name, columns[one].kind, pvalues[one], changed=False)
        for one in ranked[changed:]
    ]
    return (*run(describe, range(changed)), *others)


def find_changes(
    column: Column, x: Floats, y: Floats, clear: float = CLEAR, *, is_whole: bool = True
) -> tuple[Change, ...]:
    """The changes between two sorted columns whose z-score reaches `clear`, the strongest first.

    If none does, the strongest stands in for what the test saw, unless the test saw more rows.
    """
    findings = [blanks(x, y)]
    x, y = x[x == x], y[y == y]
    if len(x) and len(y):
        findings += (levels if column.kind in ("category", "boolean") else numbers)(column, x, y)
    findings.sort(key=lambda finding: -finding.strength)
    strongest = findings[0].strength
    if strongest < CLEAR and not is_whole:
        return ()
    # In many rows, every slight side effect of a change is significant too.
    floors = {"location": strongest / 8, "spread": strongest / 8, "shape": strongest / 4}
    return tuple(
        change
        for strength, change in findings
        if strength == strongest or strength >= max(clear, floors.get(change.aspect, 0))
    )
