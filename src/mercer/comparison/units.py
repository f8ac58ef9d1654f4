"""Whether one column is the other in a different unit."""

from typing import NamedTuple

import numpy as np

from mercer.comparison.figures import figure
from mercer.inputs import Floats

DECILES = np.linspace(0.1, 0.9, 33)


class Conversion(NamedTuple):
    source: str
    target: str
    factor: float
    offset: float = 0.0

    def backwards(self) -> "Conversion":
        return Conversion(self.target, self.source, 1 / self.factor, -self.offset / self.factor)


CONVERSIONS = [
    Conversion("°C", "°F", 1.8, 32),
    Conversion("°C", "kelvin", 1, 273.15),
    Conversion("miles", "kilometres", 1.609),
    Conversion("kilograms", "pounds", 2.205),
    Conversion("inches", "centimetres", 2.54),
    Conversion("metres", "feet", 3.281),
    Conversion("minutes", "seconds", 60),
    Conversion("hours", "seconds", 3_600),
]


def unit_change(x: Floats, y: Floats) -> str | None:
    """The conversion that carries x's quantiles to y's, in words. Both are sorted."""
    before, after = (side[(DECILES * (len(side) - 1)).round().astype(int)] for side in (x, y))
    if not (before.std() > 0 and after.std() > 0):
        return None
    noise = 3 * np.sqrt(1 / len(x) + 1 / len(y))

    def fits(factor: float, offset: float = 0, slack: float = 0.1) -> bool:
        error = np.sqrt(np.mean(np.square((after - offset) / factor - before)))
        return bool(error <= min(slack + 1.5 * noise, 1.5) * before.std())

    factor = float(np.abs(after).mean() / np.abs(before).mean())
    doubt = noise * 1.5 * before.std() / np.abs(before).mean()
    for one in (*CONVERSIONS, *(conversion.backwards() for conversion in CONVERSIONS)):
        # A factor is named only if the rows pin it down. A near miss is no conversion.
        is_pinned = one.offset or (doubt < 0.05 * abs(np.log(factor)) + 0.03)
        is_exact = one.offset or abs(np.log(factor / one.factor)) < doubt + 0.01
        if is_pinned and is_exact and fits(one.factor, one.offset) and not fits(1):
            times = "" if one.offset else f"{_times(one.factor)}, "
            return f"unit changed? {times}as from {one.source} to {one.target}"
    power = 10.0 ** np.round(np.log10(factor))
    if power != 1 and abs(np.log(factor / power)) < 0.1 + doubt and fits(factor, slack=0.5):
        return f"unit changed? {_times(power)}"
    # Near zero, a mere change of spread or of rate looks the same as a small factor.
    is_telling = abs(np.log(factor)) > (np.log(1.5) if before[0] > 2 * before.std() else np.log(8))
    is_alike = abs(np.log(after.std() / before.std() / factor)) < abs(np.log(factor)) / 2
    if is_telling and is_alike and fits(factor):
        return f"unit changed? about {_times(factor, 2)}"
    return None


def _times(factor: float, digits: int = 3) -> str:
    return f"×{figure(factor, digits)}" if factor > 1 else f"÷{figure(1 / factor, digits)}"
