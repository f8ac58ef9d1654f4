"""Where the samples differ: the most over-represented rows, and a map of many."""

from collections.abc import Sequence

import numpy as np

from mercer.comparison.excerpt import Excerpt, numbered
from mercer.comparison.result import Row, RowMap
from mercer.comparison.witness import whitened
from mercer.inputs import Floats
from mercer.report.numbers import cell
from mercer.schema.schema import Column
from mercer.sketch.sketch import FeatureSet

SHOWN_ROWS = 5
SHOWN_COLUMNS = 3
MAPPED_ROWS = 700
FEWEST_VALUES = 12


def over_represented(
    side: Excerpt,
    scores: Floats,
    sign: int,
    columns: dict[int, Column],
    items: Sequence[str] | None,
) -> tuple[Row, ...]:
    """The rows where `sign` times the witness is highest, with the leading `columns`."""
    top = np.argsort(-sign * scores, kind="stable")[:SHOWN_ROWS]
    top = top[sign * scores[top] > 0]
    shown = list(columns.items())[:SHOWN_COLUMNS]
    return tuple(
        Row(
            number,
            float(scores[row]),
            {column.name: cell(column, float(side.values[row, one])) for one, column in shown},
            None if items is None else items[side.positions[row]],
        )
        for row, number in zip(top, numbered(side.sample, side.positions[top]), strict=True)
    )


def map_rows(
    features: FeatureSet,
    sides: Sequence[Excerpt],
    scores: Sequence[Floats],
    columns: dict[int, Column],
    rng: np.random.Generator,
) -> RowMap | None:
    """Rows on the two leading numeric `columns`. Principal components stand in for missing ones."""
    chosen = [rng.permutation(len(side.values))[:MAPPED_ROWS] for side in sides]
    values = np.concatenate([side.values[rows] for side, rows in zip(sides, chosen, strict=True)])
    numeric = [
        one
        for one, column in list(columns.items())[: 2 * SHOWN_COLUMNS]
        if column.kind == "number" and not column.origin
        if len(np.unique(values[:, one])) >= FEWEST_VALUES
        if np.isnan(values[:, one]).mean() < 0.2
    ]
    axes = [_axis(columns[one].name, values[:, one]) for one in numeric[:2]]
    witness = np.concatenate([score[rows] for score, rows in zip(scores, chosen, strict=True)])
    if len(axes) < 2:
        components = whitened(features, values, features.scaling(values))
        axes += _components(components, witness, axes[0][1] if axes else None)
    if len(axes) < 2:
        return None
    points = np.column_stack([axes[0][1], axes[1][1], witness])
    in_x, in_y = (side[~np.isnan(side).any(1)] for side in np.split(points, [len(chosen[0])]))
    return RowMap((axes[0][0], axes[1][0]), (in_x, in_y))


def _axis(name: str, values: Floats) -> tuple[str, Floats]:
    low, middle, high = np.nanquantile(values, [0, 0.25, 0.99])
    return (f"log₁₀ {name}", np.log10(values)) if low > 0 and high > 30 * middle else (name, values)


def _components(places: Floats, witness: Floats, taken: Floats | None) -> list[tuple[str, Floats]]:
    """The two components that the witness varies most along, or the one least like `taken`."""
    if places.shape[1] < 2:
        return []
    if taken is None:
        first = places[:, :10]
        best = np.argsort(-np.abs(witness @ first) - np.abs(witness @ (first**2 - 1)) / 2)[:2]
    else:
        best = np.argsort(np.abs(np.nan_to_num(taken - np.nanmean(taken)) @ places[:, :3]))[:1]
    return [(f"principal component {one + 1}", places[:, one]) for one in best]
