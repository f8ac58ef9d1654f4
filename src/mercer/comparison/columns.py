"""Which columns changed, and which pairs of columns go together differently."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from mercer.comparison.changes import NOTABLE_Z, distribution, find_changes
from mercer.comparison.findings import Finding
from mercer.comparison.result import ColumnResult, PairResult, Term
from mercer.comparison.subsample import Subsample
from mercer.comparison.uncertainty import error_inflation
from mercer.inference.two_sample.test import Run
from mercer.inputs import Floats, Integers
from mercer.resampling.pvalues import Family, minus_log_p, step_down
from mercer.runtime.threads import run
from mercer.schema.schema import Column
from mercer.sketch.scaling import ONE_HOT_LEVELS, levels_by_frequency

DRAWN_COLUMNS = 24


class Evidence(NamedTuple):
    """What one run of the test says of the columns, and of products of two."""

    pvalues: Floats
    statistics: Floats
    products: Floats
    """Products × relabellings."""

    @classmethod
    def of(cls, families: dict[str, Family]) -> Evidence:
        each = families["column"].parts
        products = families["correlation"].parts if "correlation" in families else each[:0]
        return cls(step_down(minus_log_p(each)), each[:, 0].copy(), products)


def rank_columns(runs: Sequence[Run[Evidence | None]], pvalue: float) -> dict[int, float]:
    """Each column's adjusted p-value, the most changed first. None is below the test's own.

    A column answers to the groups in which its own rows are alike.
    """
    each = [
        np.minimum(run.kept.pvalues, run.approximate) * (run.reading.suspects if run.reading else 1)
        for run in runs
        if run.kept
    ]
    assert runs[0].kept
    pvalues, statistics = np.max(each, 0, initial=pvalue), runs[0].kept.statistics
    return {int(one): float(pvalues[one]) for one in np.lexsort((-statistics, pvalues))}


def rank_pairs(
    owners: Integers,
    runs: Sequence[Run[Evidence | None]],
    changed: Collection[int],
    pvalue: float,
    alpha: float,
) -> dict[tuple[int, int], float]:
    """The pairs whose adjusted p-value is at most `alpha`, the strongest first.

    `owners` are each product's two columns. A changed column is in no pair: its own change moves
    its products with every other column.
    """
    free = np.flatnonzero(~np.isin(owners, list(changed)).any(1))
    if not len(free):
        return {}
    squares = [run.kept.products[free] for run in runs if run.kept]
    pvalues = np.max(list(map(step_down, squares)), 0, initial=pvalue)
    pairs: dict[tuple[int, int], float] = {}
    for place in np.argsort(-squares[0][:, 0], kind="stable"):
        if pvalues[place] <= alpha:
            first, second = owners[free[place]]
            pairs.setdefault((int(first), int(second)), float(pvalues[place]))
    return pairs


def describe_columns(
    columns: Sequence[Column], pvalues: dict[int, float], x: Subsample, y: Subsample
) -> dict[int, ColumnResult]:
    """Every column's result, by position and in order of rank.

    The changed columns lead `pvalues`, and the subsamples describe just those.
    """
    changed = list(pvalues)[: x.described.shape[1]]
    described = dict(zip(changed, zip(x.described.T, y.described.T, strict=True), strict=True))
    notable = NOTABLE_Z * np.maximum(error_inflation(x, y), 1) if changed else np.empty(0)
    is_whole = all(len(side.described) == len(side.sample) for side in (x, y))

    def sides(one: int) -> list[Floats]:
        return [np.sort(side.astype(np.float64)) for side in described[one]]

    def find(one: int) -> list[Finding]:
        return find_changes(columns[one], *sides(one), notable=notable[one])

    found = dict(zip(changed, run(find, changed), strict=True))
    # Large changes all reach the smallest p-value, and the test's statistic levels off as well.
    changed.sort(key=lambda one: (pvalues[one], -found[one][0].z))
    results = {}
    for rank, one in enumerate(changed):
        column, is_visible = columns[one], is_whole or found[one][0].z >= NOTABLE_Z
        changes = tuple(finding.change for finding in found[one] if is_visible)
        drawn = distribution(column, *sides(one)) if rank < DRAWN_COLUMNS else None
        results[one] = ColumnResult(column.name, column.kind, pvalues[one], True, changes, drawn)
    return results | {
        one: ColumnResult(columns[one].name, columns[one].kind, pvalue, changed=False)
        for one, pvalue in pvalues.items()
        if one not in found
    }


def describe_pairs(
    columns: Sequence[Column], pvalues: dict[tuple[int, int], float], x: Subsample, y: Subsample
) -> tuple[PairResult, ...]:
    """For each pair, the correlation between its columns' terms that changed most."""
    paired = {one for pair in pvalues for one in pair}
    terms = {one: _terms(columns[one], x.values[:, one], y.values[:, one]) for one in paired}
    results = []
    for (first, second), pvalue in pvalues.items():
        (left, left_sides), (right, right_sides) = terms[first], terms[second]
        before, after = (one @ other.T for one, other in zip(left_sides, right_sides, strict=True))
        gaps = np.abs(after - before)
        # The rank correlation is the easiest to read, and stands unless another changed far more.
        gaps[0, 0] *= 2 if left[0].kind == right[0].kind == "rank" else 1
        i, j = np.unravel_index(gaps.argmax(), gaps.shape)
        names = columns[first].name, columns[second].name
        correlations = float(before[i, j]), float(after[i, j])
        results.append(PairResult(names, pvalue, (left[i], right[j]), correlations))
    return tuple(results)


def _terms(column: Column, x: Floats, y: Floats) -> tuple[list[Term], list[Floats]]:
    """Functions of a column, and each side's values of them: terms × rows, centred, of norm 1."""
    values = np.concatenate([x, y])
    blank = np.isnan(values)
    if column.kind == "category":
        levels = levels_by_frequency(values)[:ONE_HOT_LEVELS]
        terms = {Term("level", column.levels[level]): values == level for level in levels}
    else:
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(counts) - counts / 2)[places] - np.count_nonzero(~blank) / 2
        ranks = np.where(blank, 0, ranks / len(values))
        terms = {Term("rank"): ranks, Term("extreme"): ranks**2}
    terms[Term("blank")] = blank
    sides = np.split(np.array(list(terms.values()), dtype=np.float32), [len(x)], axis=1)
    sides = [side - side.mean(1, keepdims=True) for side in sides]
    return list(terms), [
        side / np.maximum(np.linalg.norm(side, axis=1, keepdims=True), 1e-3) for side in sides
    ]
