"""Groups of rows named by a column: its labels, or the periods that its timestamps fall in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mercer.inputs import Integers, column_key
from mercer.readers.arrow import Array
from mercer.readers.cells import label_order
from mercer.readers.parse import distinct_labels
from mercer.readers.source import Source, keys_named
from mercer.runtime.cluster import total
from mercer.schema.kinds import check_dates, read_as
from mercer.schema.rules import Rule
from mercer.schema.survey import Tally, survey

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


def find_grouping(sources: Sequence[Source], groups: str, option: str = "groups") -> Grouping:
    """The column that `groups` names, with its period if it is written as "time:day"."""
    name, _, period = groups.rpartition(":")
    if column_key(groups) in sources[0].names or column_key(name) not in sources[0].names:
        return Grouping(keys_named(sources, groups, option)[0])
    if (period := period.strip().lower()) not in PERIODS:
        raise ValueError(
            f"the period in {option} must be one of {', '.join(PERIODS)}, not {period!r}"
        )
    [key], tally = keys_named(sources, [name], option), Tally()
    survey(sources, {key: tally})
    # A period says that numbers are dates, whatever the column is called.
    clock = read_as(key, "date", tally).rule
    if clock is None or clock.meaning != "timestamp":
        raise ValueError(
            f"{option} asks for the {period} of {name!r}, which does not hold timestamps"
        )
    if period not in ("minute", "hour", "day") or tally.date_orders >= {"day", "month"}:
        check_dates(name, tally)
    return Grouping(key, clock, period)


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


def number_labels(
    sources: Sequence[Source], grouping: Grouping, option: str = "groups"
) -> tuple[Grouping, Integers]:
    """The grouping with its labels numbered in sorted order, and each source's group sizes."""
    counts = [count_labels(source, grouping) for source in sources]
    for source, count in zip(sources, counts, strict=True):
        if count[""]:
            raise ValueError(
                f"{option} names {source.names[grouping.key]!r}, which is blank in "
                f"{count['']:,} row(s) of {source.name}; fill them in or drop those rows"
            )
    labels = sorted(set().union(*counts), key=label_order)
    sizes = np.array([[count[label] for label in labels] for count in counts])
    return replace(grouping, numbers={label: n for n, label in enumerate(labels)}), sizes
