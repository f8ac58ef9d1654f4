"""How a column of numbers changed: in unit, rounding, one value, location, spread or shape."""

import numpy as np

from mercer.comparison.figures import cell, digits_to_show, moved, quantity, shares_moved
from mercer.comparison.levels import CLEAR, Finding, best_of, count_values, levels, share_scores
from mercer.comparison.result import Change
from mercer.comparison.units import unit_change
from mercer.data.sample import Column
from mercer.inputs import Floats

FEW_VALUES = 8
TAILS = 2.0 ** -np.arange(14, 4, -1)
CUTS = np.concatenate([[0], TAILS, np.arange(1, 16) / 16, 1 - TAILS[::-1], [1]])


def numbers(column: Column, x: Floats, y: Floats) -> list[Finding]:
    """Every change that could be named. Both columns are sorted, and have no blanks."""
    location, spread = _location(column, x, y), _spread(column, x, y)
    strongest = max(location, spread, key=lambda finding: finding.strength)
    if strongest.strength >= CLEAR and (unit := unit_change(x, y)):
        shown = location if location.strength >= CLEAR else spread
        return [Finding(shown.strength, Change("unit", unit)), shown]
    values, in_x, in_y = count_values(x, y)
    if len(values) <= FEW_VALUES:
        return levels(column, x, y) if len(values) <= 2 else [location, *levels(column, x, y)]

    if (repeated := np.flatnonzero(in_x + in_y > 1)).size:
        scores = np.abs(share_scores(in_x[repeated], len(x), in_y[repeated], len(y)))
        place, strength = repeated[scores.argmax()], best_of(scores.max(), len(repeated))
        if strength >= CLEAR and (rounding := _rounding(x, y)):
            return [Finding(strength, rounding), _mean(column, x, y)]
        if strength >= max(CLEAR, 0.8 * strongest.strength):
            shares = shares_moved(in_x[place] / len(x), in_y[place] / len(y))
            change = Change("value", f"equal to {cell(column, values[place])}: {shares}")
            x, y = x[x != values[place]], y[y != values[place]]
            rest = [_location(column, x, y), _spread(column, x, y)] if len(x) and len(y) else []
            return [Finding(strength, change), *map(_among_the_rest, rest)]
    return _with_shape(column, x, y, location, spread)


def _location(column: Column, x: Floats, y: Floats) -> Finding:
    """Mann and Whitney's score. The median shows the change, unless ties hold it still."""
    _, in_x, in_y = count_values(x, y)
    ranks = np.cumsum(in_x + in_y) - (in_x + in_y) / 2
    score = _welch(*(np.repeat(ranks, counts) for counts in (in_x, in_y)))
    before, after = _median(x), _median(y)
    if (after - before) * score <= 0:
        return Finding(abs(score), _mean(column, x, y).change)
    text = f"median {moved(column, before, after, scale=_middle_half(x))}"
    return Finding(abs(score), Change("location", text))


def _mean(column: Column, x: Floats, y: Floats) -> Finding:
    text = f"mean {moved(column, x.mean(), y.mean(), scale=x.std())}"
    return Finding(abs(_welch(x, y)), Change("location", text))


def _spread(column: Column, x: Floats, y: Floats) -> Finding:
    """Brown and Forsythe's score. The standard deviation shows the change, unless outliers rule it."""
    distances = [np.abs(side - _median(side)) for side in (x, y)]
    limit = 3 * max(_middle_half(x), _middle_half(y)) or np.inf
    score = _welch(*(np.minimum(one, limit) for one in distances))
    name, before, after = "standard deviation", *(s.std(ddof=len(s) > 1) for s in (x, y))
    if (after - before) * score <= 0 or max(before, after) > limit:
        halves = _middle_half(x), _middle_half(y)
        if (halves[1] - halves[0]) * score > 0:
            name, (before, after) = "interquartile range", halves
    return Finding(abs(score), Change("spread", f"{name} {moved(column, before, after)}"))


def _with_shape(
    column: Column, x: Floats, y: Floats, location: Finding, spread: Finding
) -> list[Finding]:
    """Add what a shift and a stretch do not explain."""
    # Ties are spread over their step first, or moving them would look like a change of shape.
    step = float(np.median(np.diff(np.unique(x if len(x) >= len(y) else y)[:4096], prepend=x[0])))
    rng = np.random.default_rng(0)
    plain = [np.sort(side + abs(step) * (rng.random(len(side)) - 0.5)) for side in (x, y)]
    if location.strength >= CLEAR or spread.strength >= CLEAR:
        plain = [(side - _median(side)) / (_middle_half(side) or 1) for side in plain]
    unexplained = _busiest_range(*plain)[0]
    strength, low, high, shares = _busiest_range(x, y)
    if unexplained >= 0.6 * strength:
        text = f"shape: {_range(column, low, high)} {shares_moved(*shares)}"
        others = [one for one in (location, spread) if one.strength >= 0.6 * strength]
        return [Finding(strength, Change("shape", text)), *others]
    return [location, spread, Finding(0.8 * unexplained, Change("shape", "the shape changed too"))]


def _busiest_range(x: Floats, y: Floats) -> tuple[float, float, float, tuple[float, float]]:
    """The range (low, high] whose share changed most: its strength, its ends and its shares."""
    cuts = np.concatenate([side[(CUTS * (len(side) - 1)).astype(int)] for side in (x, y)])
    cuts = np.concatenate([[-np.inf], np.unique(cuts)[:-1], [np.inf]])
    low, high = np.triu_indices(len(cuts), 1)
    below = [np.searchsorted(side, cuts, "right") for side in (x, y)]
    in_x, in_y = (counts[high] - counts[low] for counts in below)
    scores = np.abs(share_scores(in_x, len(x), in_y, len(y)))
    # A tail is simpler to say than a range, and simpler than all the rest.
    is_tail = (low == 0) | (high == len(cuts) - 1)
    best = np.argmax(scores * (1 + 0.05 * is_tail) - 1e-6 * (in_x / len(x) + in_y / len(y)))
    shares = in_x[best] / len(x), in_y[best] / len(y)
    return best_of(scores[best], len(cuts)), cuts[low[best]], cuts[high[best]], shares


def _range(column: Column, low: float, high: float) -> str:
    if np.isinf(low) or np.isinf(high):
        word, end = ("up to", high) if np.isinf(low) else ("above", low)
        return f"{word} {quantity(column, end, 4)}:"
    digits = digits_to_show(low, high)
    return f"from {quantity(column, low, digits)} to {quantity(column, high, digits)}:"


def _rounding(x: Floats, y: Floats) -> Change | None:
    """Whether one side has far fewer distinct values than the other, in as many rows."""
    rows = min(len(x), len(y))
    spaced = (side[np.linspace(0, len(side) - 1, rows).astype(int)] for side in (x, y))
    counts = [np.unique(side, return_counts=True)[1] for side in spaced]
    coarse, fine = sorted(counts, key=len)
    if not 2 < len(coarse) <= min(len(fine) / 3, (rows - coarse.max()) / 2):
        return None
    word = "coarser" if len(counts[1]) < len(counts[0]) else "finer"
    distinct = " → ".join(f"{len(np.unique(side)):,}" for side in (x, y))
    return Change("rounding", f"{word} rounding: {distinct} distinct values")


def _among_the_rest(finding: Finding) -> Finding:
    change = Change(finding.change.aspect, f"the others' {finding.change.text}")
    return Finding(finding.strength, change)


def _welch(x: Floats, y: Floats) -> float:
    """The gap in means over its standard error: the larger of the pooled and the separate one."""
    pooled = np.concatenate([x, y]).var() * (1 / len(x) + 1 / len(y))
    error = np.sqrt(max(pooled, x.var() / len(x) + y.var() / len(y)))
    return float((y.mean() - x.mean()) / error) if error else 0.0


def _median(ordered: Floats) -> float:
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def _middle_half(ordered: Floats) -> float:
    half = (len(ordered) + 1) // 2
    return _median(ordered[-half:]) - _median(ordered[:half])
