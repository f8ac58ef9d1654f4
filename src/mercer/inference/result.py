"""What a test returns."""

from dataclasses import dataclass, field

lazy from matplotlib.axes import Axes

from mercer.inputs import Floats
lazy from mercer.report.plots import plot_null


@dataclass(frozen=True, eq=False)
class Result:
    """A statistic and its p-value. `null_distribution` holds the resampled statistics, if any."""

    statistic: float
    pvalue: float
    null_distribution: Floats | None = field(repr=False)
    method: str

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the null distribution with the statistic on it."""
        if self.null_distribution is None:
            raise ValueError(f"method {self.method!r} draws no null distribution to plot")
        return plot_null(self.statistic, self.null_distribution, self.pvalue, ax=ax)
