"""Pairs of columns that go together differently."""

from collections.abc import Collection, Sequence

import numpy as np

from mercer.comparison.excerpt import Excerpt
from mercer.comparison.result import PairResult
from mercer.inputs import Floats, Integers
from mercer.report.numbers import cell
from mercer.resampling.pvalues import step_down
from mercer.schema.schema import Column
from mercer.sketch.scaling import ONE_HOT_LEVELS, levels_by_frequency


def rank_pairs(
    owners: Integers, squares: Floats, changed: Collection[int], pvalue: float, alpha: float
) -> dict[tuple[int, int], float]:
    """The pairs whose adjusted p-value is at most `alpha`, the strongest first.

    `squares` are products × relabellings, and `owners` each product's two columns.
    A changed column is in no pair: its own change moves its products with every other column.
    """
    free = np.flatnonzero(~np.isin(owners, list(changed)).any(1))
    if pvalue > alpha or not len(free):
        return {}
    pvalues = np.maximum(step_down(squares[free]), pvalue)
    pairs: dict[tuple[int, int], float] = {}
    for place in np.argsort(-squares[free, 0], kind="stable"):
        if pvalues[place] <= alpha:
            first, second = owners[free[place]]
            pairs.setdefault((int(first), int(second)), float(pvalues[place]))
    return pairs


def describe_pairs(
    columns: Sequence[Column], pvalues: dict[tuple[int, int], float], x: Excerpt, y: Excerpt
) -> tuple[PairResult, ...]:
    """For each pair, the correlation between its columns' terms that changed most."""
    terms = {
        one: _terms(columns[one], x.values[:, one], y.values[:, one])
        for one in {one for pair in pvalues for one in pair}
    }
    results = []
    for (first, second), pvalue in pvalues.items():
        (names, left), (other_names, right) = terms[first], terms[second]
        before, after = (one @ other.T for one, other in zip(left, right, strict=True))
        gaps = np.abs(after - before)
        # The plain correlation is the easiest to read, and stands unless another changed far more.
        gaps[0, 0] *= 2 if names[0] == other_names[0] == "" else 1
        i, j = np.unravel_index(gaps.argmax(), gaps.shape)
        what = "rank correlation"
        if names[i] or other_names[j]:
            both = names[i] or columns[first].name, other_names[j] or columns[second].name
            what = "correlation of {} with {}:".format(*both)
        decimals = 2 if abs(after[i, j] - before[i, j]) >= 0.03 else 3
        moved = " → ".join(
            f"{one[i, j]:z.{decimals}f}".replace("-", "−") for one in (before, after)
        )
        pair = columns[first].name, columns[second].name
        results.append(PairResult(pair, pvalue, f"{what} {moved}"))
    return tuple(results)


def _terms(column: Column, x: Floats, y: Floats) -> tuple[list[str], list[Floats]]:
    """Named functions of a column, as terms × rows for each side. Its ranks have the empty name."""
    values = np.concatenate([x, y])
    blank = np.isnan(values)
    terms: dict[str, Floats] = {}
    if column.kind == "category":
        for level in levels_by_frequency(values)[:ONE_HOT_LEVELS]:
            terms[f"“{cell(column, level)}”"] = values == level
    else:
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(counts) - counts / 2)[places] - np.count_nonzero(~blank) / 2
        terms[""] = np.where(blank, 0, ranks / len(values))
        terms[f"extreme {column.name}"] = terms[""] ** 2
    terms[f"blank {column.name}"] = blank
    sides = np.split(np.array(list(terms.values()), dtype=np.float32), [len(x)], axis=1)
    return list(terms), list(map(_standard, sides))


def _standard(terms: Floats) -> Floats:
    centred = terms - terms.mean(1, keepdims=True)
    standard: Floats = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-3)
    return standard
