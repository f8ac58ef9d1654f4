"""Whether one column is the other in a different unit.

The thresholds make a false hint rare at the cost of missed ones: docs/compare.md has both rates.
"""

from typing import NamedTuple

import numpy as np

from mercer.comparison.findings import UnitChange
from mercer.inputs import Floats

QUANTILES = np.linspace(0.1, 0.9, 33)
# In standard errors: how far a conversion may miss, and how far a plain shift must.
MARGIN = 2.8
# The standard errors of a mean and of a log spread, times √rows, with room for heavy tails.
MEAN_ERROR, SPREAD_ERROR = 1.1, 0.9


class Conversion(NamedTuple):
    source: str
    target: str
    factor: float
    offset: float = 0.0

    def inverse(self) -> Conversion:
        return Conversion(self.target, self.source, 1 / self.factor, -self.offset / self.factor)


TEMPERATURES = [Conversion("°C", "°F", 1.8, 32), Conversion("°C", "kelvin", 1, 273.15)]
HIGHEST_CELSIUS = 100
FACTORS = [
    Conversion("miles", "kilometres", 1.609),
    Conversion("kilograms", "pounds", 2.2046),
    Conversion("inches", "centimetres", 2.54),
    Conversion("metres", "feet", 3.281),
    Conversion("minutes", "seconds", 60),
    Conversion("hours", "seconds", 3_600),
]


def unit_change(z: float, x: Floats, y: Floats) -> UnitChange | None:
    """The conversion that carries sorted x's quantiles to y's. `z` is that of the change."""
    # Zero is the same in every unit.
    fewer, more = sorted(np.mean(side == 0) for side in (x, y))
    if more - fewer > 0.25:
        return None
    if fewer > 0.2:
        x, y = x[x != 0], y[y != 0]
    if not (len(x) and len(y)):
        return None
    before, after = (side[(QUANTILES * (len(side) - 1)).round().astype(int)] for side in (x, y))
    if any(len(np.unique(side)) < 3 or not side.std() for side in (before, after)):
        return None
    noise = np.sqrt(1 / len(x) + 1 / len(y))
    factor = float(np.abs(after).mean() / np.abs(before).mean())
    stretch, stretch_error = after.std() / before.std(), SPREAD_ERROR * noise * (1 + noise)
    # The trimmed spread is about two thirds of the standard deviation.
    mean_error = 1.5 * MEAN_ERROR * noise * before.std()
    factor_error = mean_error / np.abs(before).mean()

    def stretches_by(factor: float) -> bool:
        """A plain shift has a ratio too, so the spread must show the factor, and rule out 1."""
        miss, shift_miss = _log_gap(stretch, factor), _log_gap(stretch, 1)
        is_near = miss < min(MARGIN * stretch_error + 0.02, shift_miss / 2)
        return is_near and shift_miss > MARGIN * stretch_error

    def misfit(factor: float, offset: float = 0) -> float:
        """How far the converted quantiles are off. Above 1, that is more than chance allows."""
        errors = (after - offset) / factor - before
        return float(np.sqrt(np.mean(errors**2)) / before.std() / min(0.1 + 4.5 * noise, 1.5))

    def is_named(one: Conversion) -> bool:
        """Units are named only if the rows pin the conversion down."""
        miss = abs((after.mean() - one.offset) / one.factor - before.mean())
        span = abs(before.mean() + one.offset / one.factor)
        allowed = MARGIN * mean_error + 0.005 * span
        is_shift = one.factor == 1 and _log_gap(stretch, 1) < MARGIN * stretch_error
        has_spread = stretches_by(one.factor) or (is_shift and allowed < 0.03 * span)
        return has_spread and miss < allowed < 0.12 * span and misfit(one.factor, one.offset) <= 1

    known = [*FACTORS, *map(Conversion.inverse, FACTORS)] if before[0] > 0 else []
    known += TEMPERATURES if np.abs(before).max() < HIGHEST_CELSIUS else []
    if np.abs(after).max() < HIGHEST_CELSIUS:
        known += map(Conversion.inverse, TEMPERATURES)
    for one in filter(is_named, known):
        return UnitChange(z, "conversion", one.factor, one.offset, (one.source, one.target))
    is_vast = _log_gap(stretch, factor) < 0.25 < _log_gap(factor, 1) / 8
    if not (stretches_by(factor) or is_vast):
        return None
    power = 10.0 ** round(float(np.log10(factor)))
    is_power = power != 1 and _log_gap(factor, power) < 0.1 + min(MARGIN * factor_error, 0.4)
    if is_power and misfit(factor) <= 3:
        return UnitChange(z, "power of ten", power)
    if misfit(factor) > 1:
        return None
    if _log_gap(factor, 1) > np.log(8):
        return UnitChange(z, "large factor", factor)
    is_telling = _log_gap(factor, 1) > np.log(1.5) and before[0] > before.std()
    return UnitChange(z, "small factor", factor) if is_telling else None


def _log_gap(one: float, other: float) -> float:
    return abs(float(np.log(one / other)))
