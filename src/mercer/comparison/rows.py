"""Where the samples differ: the most over-represented rows, and a map of many."""

from collections.abc import Sequence

import numpy as np

from mercer.comparison.excerpt import Excerpt, numbered
from mercer.comparison.figures import cell
from mercer.comparison.result import Row, RowMap
from mercer.data.sample import Column
from mercer.inference.adaptive.features import Features
from mercer.inputs import Floats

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
    """The rows where the witness goes farthest in the direction of `sign`, with leading `columns`."""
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
    features: Features,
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
        if column.kind == "number" and len(np.unique(values[:, one])) >= FEWEST_VALUES
        if np.isnan(values[:, one]).mean() < 0.2
    ]
    axes = [(columns[one].name, values[:, one]) for one in numeric[:2]]
    components = (
        features.scaling(values) - features.summaries.centre
    ) @ features.summaries.whitening
    witness = np.concatenate([score[rows] for score, rows in zip(scores, chosen, strict=True)])
    if len(axes) < 2 and components.shape[1] >= 2:
        # Among the first few, those along which the witness varies most, and that add a direction.
        components = components[:, :10]
        merit = np.abs(witness @ components) + np.abs(witness @ (components**2 - 1)) / 2
        for _, place in axes:
            centred = np.nan_to_num(place - np.nanmean(place))
            merit = -np.abs(centred @ components[:, :3])
        best = np.argsort(-merit, kind="stable")[: 2 - len(axes)]
        axes += [(f"principal component {one + 1}", components[:, one]) for one in best]
    if len(axes) < 2:
        return None
    points = np.column_stack([axes[0][1], axes[1][1], witness])
    in_x, in_y = (side[~np.isnan(side).any(1)] for side in np.split(points, [len(chosen[0])]))
    return RowMap((axes[0][0], axes[1][0]), (in_x, in_y))
