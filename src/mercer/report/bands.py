"""A conditional distribution as bands over its data."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from mercer.inputs import Floats
from mercer.kernels.distances import spaced
from mercer.report.plots import DRAWN_ROWS, FIRST, as_label, axes


def plot_bands(
    quantile: Callable[[Floats, list[float]], Floats],
    x: Floats,
    y: Floats,
    names: tuple[str, str],
    *,
    ax: Axes | None = None,
) -> Axes:
    """The median and the central 50% and 90% of `quantile(x, q)`, over the points (x, y)."""
    ax = axes(ax)
    grid = np.linspace(x.min(), x.max(), 400)
    curves = quantile(grid[:, None], [0.05, 0.25, 0.5, 0.75, 0.95]).reshape(len(grid), -1).T
    ax.fill_between(grid, *curves[[0, 4]], color=FIRST, alpha=0.15, linewidth=0, label="90%")
    ax.fill_between(grid, *curves[[1, 3]], color=FIRST, alpha=0.3, linewidth=0, label="50%")
    ax.plot(grid, curves[2], color=FIRST, label="median")
    ax.scatter(spaced(x, DRAWN_ROWS), spaced(y, DRAWN_ROWS), s=7, color="black", linewidths=0)
    ax.set(xlabel=as_label(str(names[0])), ylabel=as_label(str(names[1])))
    ax.legend(frameon=False)
    return ax
