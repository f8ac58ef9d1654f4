"""Decide, for several tables together, which columns are read and how."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mercer.data.choice import Choice, Wanted, find_keys, listed
from mercer.data.encoder import Encoder
from mercer.data.grouping import PERIODS, Grouping, number_labels
from mercer.data.kinds import Decision, check_dates, decide, read_as
from mercer.data.naming import has_plain_name
from mercer.data.sample import Column, Remarks, SetAside
from mercer.data.source import Source
from mercer.data.stream import TableSample
from mercer.data.survey import FEW, Census, Tally, survey
from mercer.inputs import Integers, column_key


@dataclass(frozen=True)
class Reading:
    """One sample for each source, and what they have in common."""

    samples: list[TableSample]
    columns: tuple[Column, ...]
    group_sizes: Integers | None
    remarks: Remarks
    lengths: list[list[int]]
    """The rows in each shard of each source."""


def read_together(sources: Sequence[Source], choice: Choice) -> Reading:
    """Survey the pooled rows, and give every source the same rules."""
    grouping = None if choice.groups is None else _grouping(sources, choice.groups)
    names, included, remarks = _match(sources, choice, grouping)
    tallies = {key: Tally() for key in names}
    censuses = survey(sources, tallies, {key for key in names if has_plain_name(names[key])})
    counts = [sum(census.lengths) for census in censuses]
    for source, count in zip(sources, counts, strict=True):
        if not count:
            raise ValueError(f"{source.name} has no rows")
    decisions = _decide(sources, names, tallies, included)
    encoder = Encoder(tuple(one.rule for one in decisions if one.rule and not one.reason))
    set_aside = tuple(SetAside(one.name, one.reason) for one in decisions if one.reason)
    if not encoder.rules:
        reasons = "; ".join(f"{one.name!r} is {one.reason}" for one in set_aside[:12])
        remedy = f": {reasons}. Name a column in include to keep it" if reasons else ""
        raise ValueError(f"no column is left to read{remedy}")
    clocks = {one.name: one.rule for one in decisions if one.rule and one.reason}
    grouping, sizes = number_labels(sources, grouping) if grouping else (None, None)
    samples = [
        TableSample(source.name, source, encoder, count, grouping, clocks)
        for source, count in zip(sources, counts, strict=True)
    ]
    notes = [note for census in censuses for note in census.notes]
    notes = list(dict.fromkeys(notes + [note for one in decisions for note in one.notes]))
    remarks = replace(remarks, set_aside=set_aside, timestamps=tuple(clocks), notes=tuple(notes))
    for key, one in zip(tallies, decisions, strict=True):
        if one.reason and tallies[key].meanings.total() > FEW:
            remarks = _if_emptied(remarks, key, one.name, sources, censuses)
    columns = tuple(rule.column for rule in encoder.rules)
    return Reading(samples, columns, sizes, remarks, [census.lengths for census in censuses])


def _if_emptied(
    remarks: Remarks, key: str, name: str, sources: Sequence[Source], censuses: list[Census]
) -> Remarks:
    """A column that is set aside is as good as absent from a source in which it is all blank."""
    for side, (source, census) in enumerate(zip(sources, censuses, strict=True)):
        if key in census.tallies and not census.tallies[key].meanings.total():
            return replace(
                remarks,
                set_aside=tuple(one for one in remarks.set_aside if one.name != name),
                only_in_x=remarks.only_in_x + (name,) * side,
                only_in_y=remarks.only_in_y + (name,) * (1 - side),
                notes=(*remarks.notes, f"{name!r} is blank in every row of {source.name} alone."),
            )
    return remarks


def _match(
    sources: Sequence[Source], choice: Choice, grouping: Grouping | None
) -> tuple[dict[str, str], set[str], Remarks]:
    """The columns to survey, those that are never set aside, and those in one source only."""
    x, y = sources[0], sources[-1]
    shared = [key for key in x.names if key in y.names]
    if not shared:
        x_names, y_names = (listed(list(source.names.values())) for source in (x, y))
        are_lines = len(x.names) == 1 and x.name.lower().endswith(".txt")
        remedy = "; if each line is a text to embed, name a model with --model" if are_lines else ""
        raise ValueError(
            f"columns are matched by name, but {x.name} has {x_names} and {y.name} has {y_names}"
            f"{remedy}"
        )
    ignored = {*_keys(sources, choice.ignore, "ignore"), *(x.where or ())[:1]}
    ignored |= {grouping.key} if grouping else set()
    if choice.columns is not None:
        wanted = _keys(sources, choice.columns, "columns") + _keys(
            sources, choice.include, "include"
        )
        return {key: x.names[key] for key in wanted if key not in ignored}, set(wanted), Remarks()
    unlisted = ignored.union(shared)
    only_in_x, only_in_y = (
        tuple(name for key, name in source.names.items() if key not in unlisted)
        for source in (x, y)
    )
    names = {key: x.names[key] for key in shared if key not in ignored}
    return names, set(_keys(sources, choice.include, "include")), Remarks((), only_in_x, only_in_y)


def _decide(
    sources: Sequence[Source], names: dict[str, str], tallies: dict[str, Tally], included: set[str]
) -> list[Decision]:
    typed = {key: read_as(key, names[key], tally) for key, tally in tallies.items()}
    # Text that has numbers or dates in it is counted again, now label by label.
    mixed = {
        key: Tally(as_text=True)
        for key, tally in tallies.items()
        if typed[key].rule is None and tally.beyond_words and not (tally.overflows or tally.nested)
    }
    if mixed:
        survey(sources, mixed)
    return [
        decide(key, typed[key], one, is_included=key in included)
        for key, one in (tallies | mixed).items()
    ]


def _keys(sources: Sequence[Source], wanted: Wanted, option: str) -> list[str]:
    """The keys of the columns that an option names. Unless ignored, each is in every source."""
    names = sources[-1].names | sources[0].names
    keys = find_keys(names, wanted, option)
    for source in sources if option != "ignore" else ():
        if absent := [names[key] for key in keys if key not in source.names]:
            raise ValueError(f"{option} names {listed(absent)}, which {source.name} does not have")
    return keys


def _grouping(sources: Sequence[Source], groups: str) -> Grouping:
    name, _, period = groups.rpartition(":")
    if column_key(groups) in sources[0].names or column_key(name) not in sources[0].names:
        return Grouping(_keys(sources, groups, "groups")[0])
    if (period := period.strip().lower()) not in PERIODS:
        raise ValueError(
            f"the period in groups must be one of {', '.join(PERIODS)}, not {period!r}"
        )
    [key], tally = _keys(sources, [name], "groups"), Tally()
    survey(sources, {key: tally})
    # A period says that numbers are dates, whatever the column is called.
    clock = read_as(key, "date", tally).rule
    if clock is None or clock.meaning != "timestamp":
        raise ValueError(
            f"groups asks for the {period} of {name!r}, which does not hold timestamps"
        )
    if period not in ("minute", "hour", "day") or tally.date_orders >= {"day", "month"}:
        check_dates(name, tally)
    return Grouping(key, clock, period)
