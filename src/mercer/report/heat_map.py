"""A ranking of columns by dependence, as a heat map."""

from itertools import islice

import numpy as np
from matplotlib.axes import Axes

from mercer.inference.ranking import Dependence
from mercer.report.plots import as_label, axes
from mercer.report.ranking import LEVEL
from mercer.report.text import printable, shortened

MOST_COLUMNS = 30
MOST_WITH_FIGURES = 12


def plot_dependence(result: Dependence, *, ax: Axes | None = None) -> Axes:
    """Effect sizes among the most dependent columns. A dot marks a pair that may be chance."""
    ranked = dict.fromkeys(name for link in result.pairs for name in (link.x, link.y))
    rows = list(islice((name for name in ranked if name != result.target), MOST_COLUMNS))
    columns = [result.target] if result.target else rows
    places = {name: place for place, name in enumerate(rows)}
    effects, pvalues = np.full((2, len(rows), len(columns)), np.nan)
    for x, y, effect, pvalue in result.pairs:
        if x in places and (result.target or y in places):
            a, b = places[x], places.get(y, 0)
            for cell in [(a, b)] if result.target else [(a, b), (b, a)]:
                effects[cell], pvalues[cell] = effect, pvalue

    is_new, ax = ax is None, axes(ax)
    if is_new and (figure := ax.get_figure(root=True)):
        figure.set_size_inches(4.5 + 0.25 * len(columns), 3.2 + 0.25 * len(rows))
    image = ax.imshow(effects, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=f"effect size (· where adjusted p > {LEVEL})")
    ax.set_yticks(range(len(rows)), map(_label, rows))
    ax.set_xticks(range(len(columns)), map(_label, columns), rotation=45, ha="right")
    ax.spines[:].set_visible(False)
    for a, b in np.argwhere(effects == effects):
        figures = f"{effects[a, b]:.2f}" if len(columns) <= MOST_WITH_FIGURES else ""
        colour = "white" if effects[a, b] > 0.6 else "black"
        text = figures if pvalues[a, b] <= LEVEL else "·"
        ax.text(b, a, text, ha="center", va="center", color=colour, fontsize=8)
    if result.given:
        ax.set_title(f"given {', '.join(map(_label, result.given))}")
    return ax


def _label(name: str) -> str:
    return as_label(shortened(printable(name), 24))
