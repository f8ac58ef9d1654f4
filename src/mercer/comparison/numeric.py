"""How a column of numbers changed: in unit, rounding, one value, location, spread or shape."""

import numpy as np

from mercer.comparison.levels import CLEAR, Finding, best_of, count_values, levels, share_scores
from mercer.comparison.ranges import busiest_range
from mercer.comparison.result import Change
from mercer.comparison.units import unit_change
from mercer.inputs import Floats
from mercer.report.numbers import cell, moved, shares_moved
from mercer.schema.schema import Column

FEW_VALUES = 8
MASKING_SHARE = 0.4


def numbers(column: Column, x: Floats, y: Floats) -> list[Finding]:
    """Every change that could be named. Both columns are sorted, and have no blanks."""
    location, spread = _location(column, x, y), _spread(column, x, y)
    strongest = max(location, spread, key=lambda finding: finding.strength)
    has_unit = column.kind != "timestamp" and not column.origin
    if has_unit and strongest.strength >= CLEAR and (unit := unit_change(x, y)):
        shown = location if location.strength >= CLEAR else spread
        return [Finding(shown.strength, Change("unit", unit)), shown]
    values, in_x, in_y = count_values(x, y)
    if len(values) <= FEW_VALUES:
        return levels(column, x, y) if len(values) <= 2 else [location, *levels(column, x, y)]

    repeated = np.flatnonzero(in_x + in_y > 1)
    if not len(repeated):
        return _with_shape(column, x, y, location, spread)

    # One value, such as a code for "unknown", may be the change, or be common enough to mask it.
    scores = np.abs(share_scores(in_x[repeated], len(x), in_y[repeated], len(y)))
    strength = float(best_of(scores, len(repeated)).max())
    if strength >= CLEAR and (rounding := _rounding(x, y)):
        return [Finding(strength, rounding), _mean(column, x, y)]
    if strength >= max(CLEAR, 0.8 * strongest.strength):
        value, rest = _without(column, x, y, values[repeated[scores.argmax()]])
        return [Finding(strength, value), *rest]
    common = np.minimum(in_x / len(x), in_y / len(y))
    if common.max() >= MASKING_SHARE:
        value, rest = _without(column, x, y, values[common.argmax()])
        if (strength := max((one.strength for one in rest), default=0)) >= CLEAR:
            return [Finding(strength, value), *rest]
    return _with_shape(column, x, y, location, spread)


def _without(column: Column, x: Floats, y: Floats, value: float) -> tuple[Change, list[Finding]]:
    """The change in one value's share, and in the location and spread of the others."""
    shares = shares_moved(np.mean(x == value), np.mean(y == value))
    x, y = x[x != value], y[y != value]
    rest = [_location(column, x, y), _spread(column, x, y)] if len(x) and len(y) else []
    return Change("value", f"equal to {cell(column, value)}: {shares}"), [
        Finding(strength, Change(change.aspect, f"the others' {change.text}"), is_aside=True)
        for strength, change, _ in rest
    ]


def _location(column: Column, x: Floats, y: Floats) -> Finding:
    """Mann and Whitney's score. The median shows the change, unless ties make it jump."""
    _, in_x, in_y = count_values(x, y)
    ranks = np.cumsum(in_x + in_y) - (in_x + in_y) / 2
    score = _welch(*(np.repeat(ranks, counts) for counts in (in_x, in_y)))
    before, after = _median(x), _median(y)
    if (after - before) * score <= 0 or np.count_nonzero(x == before) > 1 + len(x) / 7:
        return Finding(abs(score), _mean(column, x, y).change)
    text = f"median {moved(column, before, after, scale=min(map(_middle_half, (x, y))))}"
    return Finding(abs(score), Change("location", text))


def _mean(column: Column, x: Floats, y: Floats) -> Finding:
    text = f"mean {moved(column, x.mean(), y.mean(), scale=min(x.std(), y.std()))}"
    return Finding(abs(_welch(x, y)), Change("location", text))


def _spread(column: Column, x: Floats, y: Floats) -> Finding:
    """Brown and Forsythe's score. The standard deviation shows the change, unless it misleads."""
    halves = _middle_half(x), _middle_half(y)
    limit = 3 * max(halves) or np.inf
    distances = [np.minimum(np.abs(side - _median(side)), limit) for side in (x, y)]
    score, typical = _welch(*distances), distances[1].mean() - distances[0].mean()
    name, before, after = "standard deviation", *(side.std(ddof=len(side) > 1) for side in (x, y))
    misleads = (after - before) * typical < typical**2 / 2 or max(before, after) > limit
    if misleads and (halves[1] - halves[0]) * typical > 0:
        name, (before, after) = "interquartile range", halves
    span = Column(column.name, "number" if column.kind == "number" else "duration")
    return Finding(abs(score), Change("spread", f"{name} {moved(span, before, after)}"))


def _with_shape(
    column: Column, x: Floats, y: Floats, location: Finding, spread: Finding
) -> list[Finding]:
    """Add what a shift and a stretch do not explain."""
    shape, plain = busiest_range(column, x, y), max(location.strength, spread.strength)
    if plain < CLEAR:
        return [location, spread, shape]
    # Ties are spread over their step, and edges blurred by the error of the alignment. Otherwise
    # moving either would look like a change of shape.
    rng, blur = np.random.default_rng(0), 3 * np.sqrt(1 / len(x) + 1 / len(y))
    aligned = []
    for side in x, y:
        gaps = np.diff(side)
        step = np.median(gaps[gaps > 0]) if gaps.any() else 0
        even = np.sort(side + step * rng.random(len(side)))
        standard = (even - _median(even)) / (_middle_half(even) or 1)
        aligned.append(np.sort(standard + blur * rng.standard_normal(len(side))))
    unexplained = busiest_range(column, *aligned).strength
    if unexplained >= max(CLEAR, 0.6 * shape.strength):
        return [shape, *(one for one in (location, spread) if one.strength >= 0.6 * shape.strength)]
    rest = Finding(0.8 * unexplained, Change("shape", "the shape changed too"), is_aside=True)
    return [location, spread, rest]


def _rounding(x: Floats, y: Floats) -> Change | None:
    """Whether one side has far fewer distinct values than the other, over as wide a range."""
    rows = min(len(x), len(y))
    spaced = (side[np.linspace(0, len(side) - 1, rows).astype(int)] for side in (x, y))
    counts = [np.unique(side, return_counts=True)[1] for side in spaced]
    coarse, fine = sorted(counts, key=len)
    is_coarse = 2 < len(coarse) <= min(len(fine) / 3, (rows - coarse.max()) / 2)
    if not (is_coarse and x.std() / 2 < y.std() < 2 * x.std()):
        return None
    word = "coarser" if len(counts[1]) < len(counts[0]) else "finer"
    distinct = " → ".join(f"{len(np.unique(side)):,}" for side in (x, y))
    return Change("rounding", f"{word} rounding: {distinct} distinct values")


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
