"""Groups of rows named by a column: its labels, or the periods that its timestamps fall in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mercer.data.buffers import Array
from mercer.data.cells import label_order
from mercer.data.columns import distinct_labels
from mercer.data.encoder import Rule
from mercer.data.source import Source
from mercer.engine.cluster import total
from mercer.inputs import Integers

PERIODS = {"minute": "m", "hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}


@dataclass(frozen=True)
class Grouping:
    """The step from Arrow columns to group numbers. With a `clock`, groups are periods."""

    key: str
    clock: Rule | None = None
    period: str = "day"
    numbers: dict[str, int] = field(default_factory=dict)

    def __call__(self, columns: Mapping[str, Array]) -> Integers:
        places, labels = self.labels(columns[self.key])
        return np.array([self.numbers.get(label, -1) for label in labels])[places]

    def labels(self, array: Array) -> tuple[Integers, list[str]]:
        if self.clock is None:
            return distinct_labels(array)
        # NumPy's weeks start on a Thursday, as 1970 did; ours start on Monday.
        seconds = np.floor(self.clock(array)) + (3 * 86_400 if self.period == "week" else 0)
        periods = seconds.astype("datetime64[s]").astype(f"datetime64[{PERIODS[self.period]}]")
        distinct, places = np.unique(periods, return_inverse=True)
        return places, ["" if np.isnat(one) else str(one) for one in distinct]


def count_labels(source: Source, grouping: Grouping, most: float = np.inf) -> Counter[str]:
    """How many rows have each label, until more than `most` labels have been seen."""
    return source.reduce(partial(_count_labels, grouping, most), total)


def _count_labels(grouping: Grouping, most: float, source: Source) -> Counter[str]:
    counts: Counter[str] = Counter()
    for columns, _ in source.pieces([grouping.key]):
        places, labels = grouping.labels(columns[grouping.key])
        for label, count in zip(labels, np.bincount(places).tolist(), strict=False):
            if count:
                counts[label] += count
        if len(counts) > most:
            break
    return counts


def number_labels(sources: Sequence[Source], grouping: Grouping) -> tuple[Grouping, Integers]:
    """The grouping with its labels numbered in sorted order, and each source's group sizes."""
    counts = [count_labels(source, grouping) for source in sources]
    for source, count in zip(sources, counts, strict=True):
        if count[""]:
            raise ValueError(
                f"groups names {source.names[grouping.key]!r}, which is blank in {count['']:,} "
                f"row(s) of {source.name}; fill them in or drop those rows"
            )
    labels = sorted(set().union(*counts), key=label_order)
    sizes = np.array([[count[label] for label in labels] for count in counts])
    return replace(grouping, numbers={label: n for n, label in enumerate(labels)}), sizes
