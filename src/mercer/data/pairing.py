"""Two tables, or two parts of one, as a pair of samples."""

from collections.abc import Sequence
from dataclasses import replace

from mercer.data import stream
from mercer.data.cells import as_label, label_order, level_key
from mercer.data.choice import Choice, find_key, listed
from mercer.data.grouping import Grouping, count_labels
from mercer.data.groups import with_groups
from mercer.data.reading import read_together
from mercer.data.sample import Pair, Sample
from mercer.data.source import Source
from mercer.data.survey import MAX_LEVELS
from mercer.inputs import Data


def pair_sources(
    x: Source, y: Source, choice: Choice, labels: Data = None, notes: Sequence[str] = ()
) -> Pair:
    """Read two sources by the same rules. `labels` are the rows' groups, unless a column is."""
    reading = read_together(_aligned(x, y), choice)
    samples, sizes = with_groups(reading.samples, labels, reading.group_sizes)
    first, second = map(_placed, samples, reading.lengths)
    remarks = replace(reading.remarks, notes=(*notes, *reading.remarks.notes))
    return Pair(first, second, reading.columns, sizes, remarks)


def split_source(
    source: Source, by: str, values: Sequence[object] | None
) -> tuple[Source, Source, list[str]]:
    """The rows with each of two values of the column `by`, and a note on the rows left over."""
    key = find_key(source.names, by, "the split")
    name = source.names[key]
    counts = count_labels(source, Grouping(key), MAX_LEVELS)
    if len(counts) > MAX_LEVELS:
        raise ValueError(
            f"{name!r} has more than {MAX_LEVELS:,} distinct values, too many to split by"
        )
    rarest_first = sorted(filter(None, counts), key=lambda label: (counts[label], label))
    present = sorted({level_key(label): label for label in rarest_first}.values(), key=label_order)
    if values is None and len(present) != 2:
        remedy = "choose the two to compare" if len(present) > 2 else "a split needs two"
        raise ValueError(f"{name!r} has {len(present):,} value(s), {listed(present)}; {remedy}")
    chosen = present if values is None else [_label(value, present, name) for value in values]
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise ValueError(f"a split needs two different values of {name!r}, not {listed(chosen)}")
    levels = {level_key(label): label for label in chosen}
    x, y = (replace(source, name=f"{name} = {levels[one]}", where=(key, one)) for one in levels)
    others = sum(count for label, count in counts.items() if level_key(label) not in levels)
    note = f"{others:,} row(s) with another value of {name!r}, or none, are left out."
    return x, y, [note] if others else []


def _placed(sample: stream.TableSample, lengths: list[int]) -> Sample:
    """A sample left to a cluster's workers, or else held in memory if it is small."""
    if hasattr(sample.source, "shards"):
        from mercer.data.cluster import cluster_table

        return cluster_table(sample, lengths)
    is_small = len(sample) * len(sample.encoder.rules) <= stream.KEPT_CELLS
    return replace(sample, loaded=sample.load()) if is_small else sample


def _label(value: object, present: list[str], name: str) -> str:
    label = as_label(str(value))
    matches = (
        [label]
        if label in present
        else [one for one in present if one.casefold() == label.casefold()]
    )
    if len(matches) != 1:
        raise ValueError(f"{name!r} has no value {value!r}; it has {listed(present)}")
    return matches[0]


def _aligned(x: Source, y: Source) -> tuple[Source, Source]:
    """Where a source has no names of its own, it takes the other's, by position."""
    if not (x.parts[0].positional or y.parts[0].positional) or x.names.keys() == y.names.keys():
        return x, y
    if len(x.names) != len(y.names):
        raise ValueError(
            f"columns without names are matched by position, but {x.name} has {len(x.names)} "
            f"and {y.name} has {len(y.names)}"
        )
    return (x, y.named_like(x)) if y.parts[0].positional else (x.named_like(y), y)
