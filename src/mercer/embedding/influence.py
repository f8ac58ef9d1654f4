"""Standard errors from each row's influence on a statistic, with Student's t for their noise."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mercer.inputs import Floats


class ConfidenceInterval(NamedTuple):
    """The two ends of an interval."""

    low: float
    high: float


@dataclass(frozen=True)
class Uncertainty:
    """A standard error, and the degrees of freedom with which it is known."""

    standard_error: float
    degrees: float

    @classmethod
    def of(cls, influences: Iterable[Floats]) -> Self:
        """For a statistic that moves as the sum of the means of these independent samples."""
        centred = [values - values.mean() for values in influences]
        unit = max(float(np.abs(values).max()) for values in centred)
        if unit == 0:
            return cls(0.0, np.inf)
        variance = noise = 0.0
        for values in centred:
            squares, count = (values / unit) ** 2, len(values)
            part = squares.mean() / (count - 1)
            variance += part
            # Satterthwaite's rule, with fewer degrees where the tails are heavier than a normal's.
            noise += max(2 * part**2, squares.var() / (count - 1) ** 2) / (count - 1)
        return cls(unit * float(np.sqrt(variance)), float(2 * variance**2 / noise))

    def quantile(self, confidence: float) -> float:
        """How many standard errors an interval reaches to each side."""
        from scipy import special

        return float(special.stdtrit(self.degrees, (1 + confidence) / 2))

    def margin(self, confidence: float) -> float:
        """Half the length of an interval."""
        return self.standard_error * self.quantile(confidence)

    def upper_tail(self, statistic: float) -> float:
        """The chance of a statistic at least this large, when its mean is 0."""
        from scipy import special

        if self.standard_error == 0:
            return float(statistic <= 0)
        return float(special.stdtr(self.degrees, -statistic / self.standard_error))
