"""How one column changed: in blanks, levels, unit, rounding, one value, location, spread or shape.

x and y are the column's sorted values on each side; the private functions take no blanks. The test
has found that it changed, so the z-scores and thresholds here only choose the description.
"""

from dataclasses import replace

import numpy as np

from mercer.comparison import findings
from mercer.comparison.findings import Finding, Value, decode
from mercer.comparison.result import Distribution, OtherLevels
from mercer.comparison.units import unit_change
from mercer.inputs import Floats, Integers
from mercer.schema.schema import Column

NOTABLE_Z = 2.8
"""The z-score from which a change is mentioned: a two-sided p-value of 0.005."""
# In many rows, every side effect of a change is significant too. So a finding is dropped if its
# z-score is under this share of the strongest one's.
SIDE_EFFECT = {"location": 1 / 8, "spread": 1 / 8, "shape": 1 / 4}
MOST_LEVELS, DRAWN_LEVELS = 3, 8
FEW_VALUES = 8
"""Numbers with no more distinct values than this are described level by level."""
MASKING_SHARE = 0.4
"""A value this common on both sides can pin the median, and hide a change in the others."""
TAILS = 2.0 ** -np.arange(14, 4, -1)
QUANTILES = np.concatenate([[0], TAILS, np.arange(1, 16) / 16, 1 - TAILS[::-1], [1]])
# The ranges between those quantiles overlap, and count as about this many independent tests.
TAIL_TESTS, INNER_TESTS = 12, 200


def find_changes(
    column: Column, x: Floats, y: Floats, *, notable: float = NOTABLE_Z
) -> list[Finding]:
    """The strongest change between two sorted columns, and others whose z-score is `notable`."""
    in_x, in_y = (np.isnan(side).sum() for side in (x, y))
    z = abs(float(_proportion_z(in_x, len(x), in_y, len(y))))
    found: list[Finding] = [findings.BlankChange(z, (in_x / len(x), in_y / len(y)))]
    x, y = x[x == x], y[y == y]
    if len(x) and len(y):
        has_levels = column.kind in ("category", "boolean")
        found += (_level_changes if has_levels else _numeric_changes)(column, x, y)
    first, *others = sorted(found, key=lambda one: (one.is_secondary, -one.z))
    return [first] + [
        one for one in others if one.z >= max(notable, SIDE_EFFECT.get(one.aspect, 0) * first.z)
    ]


def _level_changes(column: Column, x: Floats, y: Floats) -> list[Finding]:
    """The levels that grew, shrank, are new and are gone."""
    values, in_x, in_y = _count_values(x, y)
    signed = _proportion_z(in_x, len(x), in_y, len(y))
    adjusted = _bonferroni(signed, max(len(values) // 2, 1))
    changes: list[Finding] = []
    for trend, members, joint_z in [
        ("grew", (signed > 0) & (in_x > 0), 0.0),
        ("shrank", (signed < 0) & (in_y > 0), 0.0),
        ("new", in_x == 0, _unseen_levels_z(in_y, in_x)),
        ("gone", in_y == 0, _unseen_levels_z(in_x, in_y)),
    ]:
        if len(found := np.flatnonzero(members)):
            found = found[np.argsort(-adjusted[found], kind="stable")]
            if joint_z < NOTABLE_Z:
                found = found[: max(1, np.count_nonzero(adjusted[found] >= NOTABLE_Z))]
            levels = tuple(
                (decode(column, values[one]), (in_x[one] / len(x), in_y[one] / len(y)))
                for one in found[:MOST_LEVELS]
            )
            z = round(max(float(adjusted[found[0]]), joint_z), 6)  # so that mirror images tie
            changes.append(findings.LevelChange(z, trend, levels, len(found) - len(levels)))
    return changes


def _numeric_changes(column: Column, x: Floats, y: Floats) -> list[Finding]:
    """Every change in a column of numbers that could be named."""
    location, spread = _location(column, x, y), _spread(column, x, y)
    plain_z = max(location.z, spread.z)
    if plain_z >= NOTABLE_Z and column.kind != "timestamp" and not column.origin:
        shown = location if location.z >= NOTABLE_Z else spread
        if unit := unit_change(shown.z, x, y):
            return [unit, shown]
    values, in_x, in_y = _count_values(x, y)
    if len(values) <= FEW_VALUES:
        levels = _level_changes(column, x, y)
        return levels if len(values) <= 2 else [location, *levels]

    # One value, such as a code for "unknown", may be the change, or be common enough to mask it.
    if len(repeated := np.flatnonzero(in_x + in_y > 1)):
        scores = np.abs(_proportion_z(in_x[repeated], len(x), in_y[repeated], len(y)))
        z = float(_bonferroni(scores, len(repeated)).max())
        if z >= NOTABLE_Z and (rounding := _rounding(z, x, y)):
            return [rounding, _mean(column, x, y)]
        if z >= max(NOTABLE_Z, 0.8 * plain_z):
            return _around_value(z, column, x, y, values[repeated[scores.argmax()]])
        common = np.minimum(in_x / len(x), in_y / len(y))
        if common.max() >= MASKING_SHARE:
            value, *others = _around_value(0.0, column, x, y, values[common.argmax()])
            if (z := max((one.z for one in others), default=0)) >= NOTABLE_Z:
                return [replace(value, z=z), *others]
    return _with_shape(column, x, y, location, spread)


def _around_value(z: float, column: Column, x: Floats, y: Floats, value: float) -> list[Finding]:
    """The change in one value's share; then those in the location and spread of the others."""
    share = findings.ValueChange(
        z, decode(column, value), (np.mean(x == value), np.mean(y == value))
    )
    x, y = x[x != value], y[y != value]
    others = [_location(column, x, y), _spread(column, x, y)] if len(x) and len(y) else []
    return [share, *(replace(one, is_secondary=True) for one in others)]


def _location(column: Column, x: Floats, y: Floats) -> Finding:
    """The Mann–Whitney test. The median shows the change, unless ties make it jump."""
    _, in_x, in_y = _count_values(x, y)
    ranks = np.cumsum(in_x + in_y) - (in_x + in_y) / 2
    z = _mean_z(np.repeat(ranks, in_x), np.repeat(ranks, in_y))
    before, after = _median(x), _median(y)
    if (after - before) * z <= 0 or np.count_nonzero(x == before) > 1 + len(x) / 7:
        return replace(_mean(column, x, y), z=abs(z))
    return findings.LocationChange(abs(z), column, "median", (before, after), min(_iqr(x), _iqr(y)))


def _mean(column: Column, x: Floats, y: Floats) -> Finding:
    z = abs(_mean_z(x, y))
    means = float(x.mean()), float(y.mean())
    return findings.LocationChange(z, column, "mean", means, float(min(x.std(), y.std())))


def _spread(column: Column, x: Floats, y: Floats) -> Finding:
    """The Brown–Forsythe test. The standard deviation shows the change, unless outliers sway it."""
    iqrs = _iqr(x), _iqr(y)
    limit = 3 * max(iqrs) or np.inf
    distances = [np.minimum(np.abs(side - _median(side)), limit) for side in (x, y)]
    z, robust_gap = abs(_mean_z(*distances)), distances[1].mean() - distances[0].mean()
    before, after = (float(side.std(ddof=len(side) > 1)) for side in (x, y))
    misleads = (after - before) * robust_gap < robust_gap**2 / 2 or max(before, after) > limit
    if misleads and (iqrs[1] - iqrs[0]) * robust_gap > 0:
        return findings.SpreadChange(z, column, "interquartile range", iqrs)
    return findings.SpreadChange(z, column, "standard deviation", (before, after))


def _with_shape(
    column: Column, x: Floats, y: Floats, location: Finding, spread: Finding
) -> list[Finding]:
    """Add what a change of location and scale does not explain."""
    shape = _scan_ranges(column, x, y)
    if max(location.z, spread.z) < NOTABLE_Z:
        return [location, spread, shape]
    # Ties are jittered over their step, and edges blurred by the error of the alignment. Otherwise
    # moving either would look like a change of shape.
    rng, blur = np.random.default_rng(0), 3 * np.sqrt(1 / len(x) + 1 / len(y))
    aligned = []
    for side in x, y:
        gaps = np.diff(side)
        step = np.median(gaps[gaps > 0]) if gaps.any() else 0
        jittered = np.sort(side + step * rng.random(len(side)))
        standard = (jittered - _median(jittered)) / (_iqr(jittered) or 1)
        aligned.append(np.sort(standard + blur * rng.standard_normal(len(side))))
    unexplained = _scan_ranges(column, *aligned).z
    if unexplained >= max(NOTABLE_Z, 0.6 * shape.z):
        return [shape, *(one for one in (location, spread) if one.z >= 0.6 * shape.z)]
    return [location, spread, findings.ShapeChange(0.8 * unexplained, is_secondary=True)]


def _scan_ranges(column: Column, x: Floats, y: Floats) -> Finding:
    """A scan statistic: the range between two quantiles whose share changed most."""
    cuts = np.concatenate([side[(QUANTILES * (len(side) - 1)).astype(int)] for side in (x, y)])
    cuts = np.concatenate([[-np.inf], np.unique(cuts)[:-1], [np.inf]])
    lows, highs = np.triu_indices(len(cuts), 1)
    below = [np.searchsorted(side, cuts, "right") for side in (x, y)]
    in_x, in_y = (counts[highs] - counts[lows] for counts in below)
    scores = np.abs(_proportion_z(in_x, len(x), in_y, len(y)))
    # A tail gets a bonus: it is simpler to say, and there are fewer for chance to choose from.
    is_tail = (lows == 0) | (highs == len(cuts) - 1)
    rarity = -1e-6 * (in_x / len(x) + in_y / len(y))  # of a tail and its complement, the smaller
    best = np.argmax(np.where(is_tail, 1.05 * scores + 0.7, scores) + rarity)
    z = float(_bonferroni(scores[best], TAIL_TESTS if is_tail[best] else INNER_TESTS))
    step = float(np.median(np.diff(cuts[1:-1]))) if len(cuts) > 3 else 0
    shares = in_x[best] / len(x), in_y[best] / len(y)
    return findings.RangeChange(z, column, cuts[lows[best]], cuts[highs[best]], step, shares)


def _rounding(z: float, x: Floats, y: Floats) -> Finding | None:
    """Whether one side has far fewer distinct values than the other, over as wide a range."""
    rows = min(len(x), len(y))
    spaced = (side[np.linspace(0, len(side) - 1, rows).astype(int)] for side in (x, y))
    counts = [np.unique(side, return_counts=True)[1] for side in spaced]
    coarse, fine = sorted(counts, key=len)
    is_coarse = 2 < len(coarse) <= min(len(fine) / 3, (rows - coarse.max()) / 2)
    if not (is_coarse and x.std() / 2 < y.std() < 2 * x.std()):
        return None
    distinct = len(np.unique(x)), len(np.unique(y))
    return findings.RoundingChange(z, len(counts[1]) < len(counts[0]), distinct)


def distribution(column: Column, x: Floats, y: Floats) -> Distribution:
    """Two sorted columns' shares of all rows, with a last bar for blanks if there are any."""
    rows = np.array([[len(x)], [len(y)]])
    x, y = x[x == x], y[y == y]
    values, *counted = _count_values(x, y)
    counts, edges, logarithmic = np.array(counted), None, False
    bars: list[Value | OtherLevels] = []
    if column.kind == "category" or len(values) <= FEW_VALUES:
        shown = np.arange(len(values))
        if column.kind == "category":
            scores = np.abs(_proportion_z(counts[0], len(x) or 1, counts[1], len(y) or 1))
            shown = np.argsort(-scores, kind="stable")[:DRAWN_LEVELS]
            shown = shown[np.argsort(-counts.sum(0)[shown], kind="stable")]
        bars += [decode(column, value) for value in values[shown]]
        counts, others = counts[:, shown], np.delete(counts, shown, axis=1)
        if others.size:
            bars.append(OtherLevels(others.shape[1]))
            counts = np.column_stack([counts, others.sum(1)])
    else:
        edges, logarithmic = _edges([side for side in (x, y) if len(side)], values, column)
        # The end bars take whatever lies beyond them.
        below = [np.r_[0, np.searchsorted(side, edges[1:-1]), len(side)] for side in (x, y)]
        counts = np.diff(below)
    if (blanks := rows - [[len(x)], [len(y)]]).any():
        bars.append(decode(column, np.nan))
        counts = np.hstack([counts, blanks])
    return Distribution(counts / rows, tuple(bars), edges, logarithmic, column.origin)


def _edges(sides: list[Floats], values: Floats, column: Column) -> tuple[Floats, bool]:
    """A histogram's edges over the middle 99% of each side, and whether they are logarithmic."""
    ends = [side[[len(side) // 200, -1 - len(side) // 200]] for side in sides]
    low, high = (np.min(ends), np.max(ends)) if np.ptp(ends) else values[[0, -1]]
    bars = int(np.clip(2 * min(map(len, sides)) ** 0.42, 10, 40))
    is_skewed = min(side[len(side) // 2] for side in sides) < high / 15
    if 0 < 100 * low < high and is_skewed and not column.origin:
        return np.geomspace(low, high, bars + 1), True
    # Bars as wide as a whole number of the column's steps hold equally many of its values.
    step = max(float(np.median(np.diff(values))), (high - low) * 1e-6)
    width = step * np.ceil(((high - low) / step + 1) / bars)
    return low - step / 2 + width * np.arange(np.floor((high - low + step / 2) / width) + 2), False


def _count_values(x: Floats, y: Floats) -> tuple[Floats, Integers, Integers]:
    """The distinct values, and how often each side has them."""
    pooled = np.concatenate([x, y])
    order = np.argsort(pooled, kind="stable")  # one merge of the two runs
    pooled = pooled[order]
    lasts = np.flatnonzero(np.diff(pooled, append=np.inf))
    in_x = np.diff(np.cumsum(order < len(x))[lasts], prepend=0)
    return pooled[lasts], in_x, np.diff(lasts, prepend=-1) - in_x


def _proportion_z(in_x: Integers, n: int, in_y: Integers, m: int) -> Floats:
    """The signed root of the likelihood-ratio (G) statistic for equal shares of n and m rows."""
    pooled = (in_x + in_y) / (n + m)
    ratio = np.zeros(np.shape(pooled))
    for count, rows in (in_x, n), (in_y, m):
        for seen, expected in (count, rows * pooled), (rows - count, rows * (1 - pooled)):
            ratio += 2 * seen * np.log(np.maximum(seen, 1e-9) / np.maximum(expected, 1e-9))
    return np.asarray(np.sign(in_y * float(n) - in_x * float(m)) * np.sqrt(np.maximum(ratio, 0)))


def _unseen_levels_z(own: Integers, other: Integers) -> float:
    """Whether more rows have levels that the other side lacks than rare levels would explain."""
    # By chance, their share is about that of the other side's levels seen once (Good–Turing).
    by_chance = np.minimum(np.count_nonzero(other == 1) * 3 // 2, other.sum())
    return float(_proportion_z(by_chance, int(other.sum()), own[other == 0].sum(), int(own.sum())))


def _bonferroni(z: Floats, tests: int) -> Floats:
    """Bonferroni's correction on the z scale, √(z² − 2 log m), with a floor that keeps order."""
    return np.asarray(np.sqrt(np.maximum(z**2 - 2 * np.log(tests), 1e-3 * z**2)))


def _mean_z(x: Floats, y: Floats) -> float:
    """The gap in means over its standard error: the larger of the pooled one and Welch's."""
    pooled = np.concatenate([x, y]).var() * (1 / len(x) + 1 / len(y))
    error = np.sqrt(max(pooled, x.var() / len(x) + y.var() / len(y)))
    return float((y.mean() - x.mean()) / error) if error else 0.0


def _median(ordered: Floats) -> float:
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def _iqr(ordered: Floats) -> float:
    half = (len(ordered) + 1) // 2
    return _median(ordered[-half:]) - _median(ordered[:half])
