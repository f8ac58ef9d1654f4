"""Tables, or the parts of one, as a Dataset."""

from collections.abc import Sequence
from dataclasses import replace

from mercer.data import stream
from mercer.data.sample import Dataset, Sample
from mercer.readers.cells import as_label, label_order, level_key
from mercer.readers.selection import Selection, find_key, listed
from mercer.readers.source import Source
from mercer.schema.fit import fit_schema
from mercer.schema.groups import Grouping, count_labels, find_grouping, number_labels
from mercer.schema.survey import MAX_LEVELS


def open_tables(sources: Sequence[Source], selection: Selection, notes: Sequence[str]) -> Dataset:
    """Fit one schema to the sources' pooled rows, and read each of them by it."""
    sources = _aligned(sources)
    grouping = None if selection.groups is None else find_grouping(sources, selection.groups)
    spent = [*(sources[0].where or ())[:1], *([grouping.key] if grouping else [])]
    fitted = fit_schema(sources, selection, spent)
    grouping, sizes = number_labels(sources, grouping) if grouping else (None, None)
    samples = (
        _placed(stream.TableSample(one.name, one, fitted.schema, sum(lengths), grouping), lengths)
        for one, lengths in zip(sources, fitted.lengths, strict=True)
    )
    unmatched = tuple(map(tuple, fitted.unmatched))
    return Dataset(tuple(samples), fitted.schema, unmatched, sizes, (*notes, *fitted.notes))


def split_source(
    source: Source, *, by: str, values: Sequence[object] | None
) -> tuple[list[Source], list[str]]:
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
    parts = [replace(source, name=f"{name} = {levels[one]}", where=(key, one)) for one in levels]
    others = sum(count for label, count in counts.items() if level_key(label) not in levels)
    note = f"{others:,} row(s) with another value of {name!r}, or none, are left out."
    return parts, [note] if others else []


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


def _aligned(sources: Sequence[Source]) -> list[Source]:
    """A source with no names of its own takes another's, by position."""
    model = min(sources, key=lambda source: source.parts[0].positional)

    def aligned(source: Source) -> Source:
        if not source.parts[0].positional or source.names.keys() == model.names.keys():
            return source
        if len(source.names) != len(model.names):
            widths = " and ".join(f"{one.name} has {len(one.names)}" for one in sources)
            raise ValueError(f"columns without names are matched by position, but {widths}")
        return source.named_like(model)

    return list(map(aligned, sources))


def _placed(sample: stream.TableSample, lengths: list[int]) -> Sample:
    """A sample left to a cluster's workers, or else held in memory if it is small."""
    if sample.source.shards is not None:
        from mercer.data.cluster import cluster_table

        return cluster_table(sample, lengths)
    is_small = len(sample) * len(sample.schema.columns) <= stream.KEPT_CELLS
    return replace(sample, loaded=sample.load()) if is_small else sample
