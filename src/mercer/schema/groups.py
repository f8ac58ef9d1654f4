"""Rows labelled by a column: groups by its values or periods, and a split into two samples."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mercer.inputs import Integers, column_key
from mercer.readers.arrow import Array
from mercer.readers.cells import as_label, label_order, level_key
from mercer.readers.parse import distinct_labels
from mercer.readers.selection import find_key, listed
from mercer.readers.source import Source, keys_named
from mercer.runtime.cluster import total
from mercer.schema.kinds import check_dates, commonest_spellings, read_as
from mercer.schema.rules import Rule
from mercer.schema.survey import MAX_LEVELS, add_counts, survey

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
    [key] = keys_named(sources, [name], option)
    tally = survey(sources, [key])[0][key]
    # A period says that numbers are dates, whatever the column is called.
    clock = read_as(key, "date", tally).rule
    if clock is None or clock.meaning != "timestamp":
        raise ValueError(
            f"{option} asks for the {period} of {name!r}, which does not hold timestamps"
        )
    if period not in ("minute", "hour", "day") or tally.date_orders >= {"day", "month"}:
        check_dates(name, tally)
    return Grouping(key, clock, period)


def number_labels(
    sources: Sequence[Source], grouping: Grouping, option: str = "groups"
) -> tuple[Grouping, Integers]:
    """The grouping with its labels numbered in sorted order, and each source's group sizes."""
    counts = [_count_labels(source, grouping) for source in sources]
    for source, count in zip(sources, counts, strict=True):
        if count[""]:
            raise ValueError(
                f"{option} names {source.names[grouping.key]!r}, which is blank in "
                f"{count['']:,} row(s) of {source.name}; fill them in or drop those rows"
            )
    labels = sorted(set().union(*counts), key=label_order)
    sizes = np.array([[count[label] for label in labels] for count in counts])
    return replace(grouping, numbers={label: n for n, label in enumerate(labels)}), sizes


def split_source(
    source: Source, *, by: str, values: Sequence[object] | None
) -> tuple[list[Source], list[str]]:
    """The rows with each of two values of the column `by`, and a note on the rows left over."""
    key = find_key(source.names, by, "the split")
    name = source.names[key]
    counts = _count_labels(source, Grouping(key), MAX_LEVELS)
    if not counts:
        raise ValueError(f"{source.name} has no rows")
    if not any(counts):
        raise ValueError(f"{name!r} is blank in every row; a split needs two values")
    if len(counts) > MAX_LEVELS:
        raise ValueError(
            f"{name!r} has more than {MAX_LEVELS:,} distinct values, too many to split by"
        )
    present = sorted(commonest_spellings(counts).values(), key=label_order)
    if values is None and len(present) != 2:
        remedy = "choose the two to compare" if len(present) > 2 else "a split needs two"
        raise ValueError(f"{name!r} has {len(present):,} value(s), {listed(present)}; {remedy}")
    chosen = present if values is None else [_find_label(value, present, name) for value in values]
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise ValueError(f"a split needs two different values of {name!r}, not {listed(chosen)}")
    levels = {level_key(label): label for label in chosen}
    parts = [replace(source, name=f"{name} = {levels[one]}", where=(key, one)) for one in levels]
    others = sum(count for label, count in counts.items() if level_key(label) not in levels)
    note = f"{others:,} row(s) with another value of {name!r}, or none, are left out."
    return parts, [note] if others else []


def _find_label(value: object, present: list[str], name: str) -> str:
    label = as_label(str(value))
    if label in present:
        return label
    matches = [one for one in present if one.casefold() == label.casefold()]
    if len(matches) != 1:
        raise ValueError(f"{name!r} has no value {value!r}; it has {listed(present)}")
    return matches[0]


def _count_labels(source: Source, grouping: Grouping, most: float = np.inf) -> Counter[str]:
    """How many rows have each label, until more than `most` labels have been seen."""

    def count(shard: Source) -> Counter[str]:
        counts: Counter[str] = Counter()
        for columns, _ in shard.pieces([grouping.key]):
            add_counts(counts, *grouping.labels(columns[grouping.key]))
            if len(counts) > most:
                break
        return counts

    return source.reduce(count, total)
