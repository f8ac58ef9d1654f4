"""Whether one column is the other in a different unit."""

from typing import NamedTuple

import numpy as np

from mercer.comparison.figures import figure
from mercer.inputs import Floats

QUANTILES = np.linspace(0.1, 0.9, 33)


class Conversion(NamedTuple):
    source: str
    target: str
    factor: float
    offset: float = 0.0

    def backwards(self) -> "Conversion":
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


def unit_change(x: Floats, y: Floats) -> str | None:
    """The conversion that carries x's quantiles to y's, in words. Both are sorted."""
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
    factor = float(np.abs(after).mean() / np.abs(before).mean())
    noise = 4.5 * np.sqrt(1 / len(x) + 1 / len(y))
    doubt = noise * before.std() / np.abs(before).mean()  # in the logarithm of the factor

    def misfit(factor: float, offset: float = 0) -> float:
        """How far the converted quantiles are off. Above 1, that is more than chance allows."""
        # A mere shift has a ratio too, but leaves the spread as it was.
        slack = min(_apart(factor, 1) / 2, 0.25 + 0.7 * noise)
        if factor != 1 and _apart(after.std() / before.std(), factor) > slack:
            return np.inf
        errors = (after - offset) / factor - before
        return float(np.sqrt(np.mean(errors**2)) / before.std() / min(0.1 + noise, 1.5))

    # Units are named only if the rows pin the factor down, and it is no mere change of spread.
    known = [
        one
        for one in (*FACTORS, *map(Conversion.backwards, FACTORS))
        if _apart(factor, one.factor) < doubt + 0.01 < 0.08 and before[0] > 0
    ]
    known += TEMPERATURES if np.abs(before).max() < HIGHEST_CELSIUS else []
    known += (
        map(Conversion.backwards, TEMPERATURES) if np.abs(after).max() < HIGHEST_CELSIUS else []
    )
    for one in known:
        if misfit(one.factor, one.offset) <= 1:
            times = "" if one.offset else f"{_times(one.factor)}, "
            return f"unit changed? {times}as from {one.source} to {one.target}"
    power = 10.0 ** round(float(np.log10(factor)))
    if power != 1 and _apart(factor, power) < 0.1 + min(doubt, 0.4) and misfit(factor) <= 3:
        return f"unit changed? {_times(power)}"
    if misfit(factor) > 1:
        return None
    if _apart(factor, 1) > np.log(8):
        return f"unit changed? about {_times(factor, 2)}"
    is_telling = _apart(factor, 1) > np.log(1.5) and before[0] > before.std()
    return f"scaled by about {figure(factor, 2)}" if is_telling else None


def _apart(one: float, other: float) -> float:
    return abs(float(np.log(one / other)))


def _times(factor: float, digits: int = 3) -> str:
    return f"×{figure(factor, digits)}" if factor > 1 else f"÷{figure(1 / factor, digits)}"
