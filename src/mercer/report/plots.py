"""Matplotlib pictures of tests and embeddings."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mercer.embedding.mean import Embedding
from mercer.inputs import Floats
from mercer.kernels.distances import spaced

FIRST, SECOND, NEUTRAL = "#2563eb", "#ea580c", "#94a3b8"
"""The colours of x, of y, and of what is neither."""
DRAWN_ROWS = 1500


def axes(ax: Axes | None) -> Axes:
    """`ax`, or new axes in Mercer's style."""
    if ax is None:
        _, ax = plt.subplots(figsize=(6.4, 4.0), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def as_label(text: str) -> str:
    """A user's text, safe from Matplotlib, which reads what is between dollars as mathematics."""
    return text.replace("$", r"\$")


def plot_null(statistic: float, null: Floats, pvalue: float, *, ax: Axes | None = None) -> Axes:
    """A histogram of the resampled statistics, and a line at the observed one."""
    ax = axes(ax)
    spread = np.ptp(null) > 1e-9 * np.abs(null).max()
    ax.hist(null, bins=40 if spread else 1, color=NEUTRAL, label="under the null")
    ax.axvline(statistic, color=SECOND, linewidth=2, label=f"observed, p = {pvalue:.3g}")
    ax.set(xlabel="statistic", ylabel="resamples")
    ax.legend(frameon=False)
    return ax


def plot_embedding(function: Embedding, *, ax: Axes | None = None) -> Axes:
    """A curve or a map of the function, over its rows coloured by the sign of their weight."""
    width = function.rows.shape[1]
    if width > 2:
        raise ValueError(f"only one or two columns can be drawn, and this embedding has {width}")
    ax = axes(ax)
    names = [as_label(name) for name in function.columns or ("column 0", "column 1")]
    low, high = function.rows.min(axis=0).astype(float), function.rows.max(axis=0).astype(float)
    margin = np.where(high > low, (high - low) / 10, 1.0)
    ticks = np.linspace(low - margin, high + margin, 400 if width == 1 else 80).T
    sides = [
        spaced(function.rows[side], DRAWN_ROWS)
        for side in (function.weights >= 0, function.weights < 0)
    ]
    if width == 1:
        ax.axhline(0, color=NEUTRAL, linewidth=0.8)
        ax.plot(ticks[0], function(ticks[0]), color="black")
        for rows, colour, height in zip(sides, (FIRST, SECOND), (0.98, 0.02), strict=True):
            rug = np.full(len(rows), height)
            ax.scatter(
                rows[:, 0],
                rug,
                marker="|",
                color=colour,
                alpha=0.3,
                transform=ax.get_xaxis_transform(),
            )
        ax.set(xlabel=names[0], ylabel="value", ymargin=0.12)
        return ax
    grid = np.stack(np.meshgrid(*ticks), axis=-1)
    values = function(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    levels = np.linspace(-1, 1, 22) * (np.abs(values).max() or 1.0)
    filled = ax.contourf(*ticks, values, levels=levels, cmap="RdBu", alpha=0.7)
    ax.figure.colorbar(filled, ax=ax, label="value", ticks=MaxNLocator(5))
    for rows, colour in zip(sides, (FIRST, SECOND), strict=True):
        ax.scatter(rows[:, 0], rows[:, 1], s=5, color=colour, linewidths=0)
    ax.set(xlabel=names[0], ylabel=names[1])
    return ax
