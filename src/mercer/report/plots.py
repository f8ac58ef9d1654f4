"""Matplotlib pictures of tests, embeddings, conditional distributions and comparisons."""

from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mercer.comparison.result import ColumnResult, Comparison, Distribution, RowMap
from mercer.embedding.mean import Embedding
from mercer.inputs import Floats
from mercer.kernels.distances import spaced
from mercer.report import wording
from mercer.report.text import printable, shortened

FIRST, SECOND, NEUTRAL = "#2563eb", "#ea580c", "#94a3b8"
"""The colours of x, of y, and of what is neither."""
DRAWN_ROWS = 1500
MOST_COLUMNS, ACROSS = 5, 3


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
        edge = ax.get_xaxis_transform()
        for rows, colour, height in zip(sides, (FIRST, SECOND), (0.98, 0.02), strict=True):
            rug = np.full(len(rows), height)
            ax.scatter(rows[:, 0], rug, marker="|", color=colour, alpha=0.3, transform=edge)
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


def plot_comparison(result: Comparison) -> Figure:
    """The AUC; then a panel for each leading changed column, and one for the map."""
    drawn = [(one, one.distribution) for one in result.changed[:MOST_COLUMNS] if one.distribution]
    count = len(drawn) + (result.map is not None)
    across, down = min(max(count, 2), ACROSS), -(-count // ACROSS)
    figure = plt.figure(figsize=(3.8 * across, 1.3 + 2.8 * down), layout="constrained")
    figure.suptitle(f"{wording.HEADLINES[result.verdict]} (p = {wording.pvalue(result.pvalue)})")
    grid = figure.add_gridspec(1 + down, across, height_ratios=[1] + [8] * down)
    _auc(result, figure.add_subplot(grid[0, :]))
    panels = [figure.add_subplot(grid[across + place]) for place in range(count)]
    for (column, distribution), ax in zip(drawn, panels, strict=False):
        _distribution(column, distribution, ax)
    if result.map:
        _map(result.map, panels[-1])
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure


def _auc(result: Comparison, ax: Axes) -> None:
    if result.auc is not None and result.auc_interval is not None:
        ax.plot(result.auc_interval, [0, 0], color=NEUTRAL, linewidth=5, clip_on=False)
        ax.plot(result.auc, 0, "o", color="black", clip_on=False)
    lowest = min(0.5, result.auc_interval.low if result.auc_interval else 0.5)
    ax.set(xlim=(lowest, 1), yticks=[], xlabel="held-out AUC, with its 95% interval")
    ax.spines["left"].set_visible(False)


def _distribution(column: ColumnResult, drawn: Distribution, ax: Axes) -> None:
    for side, (shares, colour) in enumerate(zip(drawn.shares, (FIRST, SECOND), strict=True)):
        label = "AB"[side]
        if drawn.edges is None:
            places = np.arange(len(shares)) + 0.4 * side - 0.2
            ax.barh(places, shares, 0.4, color=colour, label=label)
            continue
        label += f" ({shares[-1]:.0%} blank)" if drawn.labels else ""
        bars = shares[: len(drawn.edges) - 1]
        ax.stairs(bars, drawn.edges, color=colour, fill=True, alpha=0.2)
        ax.stairs(bars, drawn.edges, color=colour, label=label)
    if drawn.edges is None:
        ax.set_yticks(range(len(drawn.labels)), [_label(one, 20) for one in drawn.labels])
        ax.invert_yaxis()
    ax.set(title=_label(column.name), xscale="log" if drawn.logarithmic else "linear")
    ax.set(**{"xlabel" if drawn.edges is None else "ylabel": "share of rows"})
    if drawn.origin and drawn.edges is not None:
        ax.set_xlabel(f"above {drawn.origin:,}")
    ax.legend(frameon=False)


def _map(rows: RowMap, ax: Axes) -> None:
    shades = LinearSegmentedColormap.from_list("witness", [SECOND, NEUTRAL, FIRST])
    across, up, witness = np.concatenate(rows.points).T
    ax.scatter(across, up, c=witness, s=9, cmap=shades, vmin=-1, vmax=1, linewidths=0)
    ax.set(title="rows, by the witness", xlabel=_label(rows.axes[0]), ylabel=_label(rows.axes[1]))


def _label(text: str, most: int = 32) -> str:
    return as_label(printable(shortened(text, most)))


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
