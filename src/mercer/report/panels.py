"""A comparison as a Matplotlib figure."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from mercer.comparison.result import ColumnResult, Comparison, Distribution, RowMap
from mercer.report import wording
from mercer.report.plots import FIRST, NEUTRAL, SECOND, as_label
from mercer.report.text import printable, shortened

MOST_COLUMNS = 5
ACROSS = 3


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
