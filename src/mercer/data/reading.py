"""Decide, for several tables together, which columns are read and how."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mercer.data import kinds
from mercer.data.choice import Choice, Wanted, find_keys, listed
from mercer.data.encoder import Encoder, Rule
from mercer.data.grouping import PERIODS, Grouping, number_labels
from mercer.data.sample import Column, Remarks, SetAside
from mercer.data.source import Source
from mercer.data.stream import TableSample
from mercer.data.survey import Tally, survey
from mercer.inputs import Integers, column_key


@dataclass(frozen=True)
class Reading:
    """One sample for each source, and what they have in common."""

    samples: list[TableSample]
    columns: tuple[Column, ...]
    group_sizes: Integers | None
    remarks: Remarks


def read_together(sources: Sequence[Source], choice: Choice) -> Reading:
    """Survey the pooled rows, and give every source the same rules."""
    first, last = sources[0], sources[-1]
    shared = {key: name for key, name in first.names.items() if key in last.names}
    if not shared:
        raise ValueError(
            f"columns are matched by name, but {first.name} has {listed(list(first.names.values()))} "
            f"and {last.name} has {listed(list(last.names.values()))}"
        )
    ignored = set(_keys(sources, choice.ignore, "ignore"))
    wanted = list(shared) if choice.columns is None else _keys(sources, choice.columns, "columns")
    included = {
        *_keys(sources, choice.include, "include"),
        *(() if choice.columns is None else wanted),
    }
    grouping = None if choice.groups is None else _grouping(sources, choice.groups)
    ignored |= {*(first.where or ())[:1], *([grouping.key] if grouping else [])}
    names = {key: shared[key] for key in wanted if key not in ignored}
    rules, clocks, counts, remarks = _decide(sources, names, included)
    if not rules:
        reasons = "; ".join(f"{one.name!r} is {one.reason}" for one in remarks.set_aside[:12])
        remedy = f": {reasons}. Name a column in include to keep it" if reasons else ""
        raise ValueError(f"no column is left to read{remedy}")
    sizes = None
    if grouping:
        grouping, sizes = number_labels(sources, grouping)
    encoder = Encoder(tuple(rules))
    samples = [
        TableSample(source.name, source, encoder, count, grouping, clocks)
        for source, count in zip(sources, counts, strict=True)
    ]
    only_in_x, only_in_y = (
        tuple(
            name
            for key, name in source.names.items()
            if key not in shared and key not in ignored and choice.columns is None
        )
        for source in (first, last)
    )
    notes = [note for source in sources for part in source.parts for note in part.notes]
    remarks = replace(
        remarks,
        only_in_x=only_in_x,
        only_in_y=only_in_y,
        notes=tuple(dict.fromkeys([*notes, *remarks.notes])),
    )
    return Reading(samples, tuple(rule.column for rule in rules), sizes, remarks)


def _decide(
    sources: Sequence[Source], names: dict[str, str], included: set[str]
) -> tuple[list[Rule], dict[str, Rule], list[int], Remarks]:
    tallies = {key: Tally() for key in names}
    counts = survey(sources, tallies, lambda key: kinds.has_plain_name(names[key]))
    for source, count in zip(sources, counts, strict=True):
        if not count:
            raise ValueError(f"{source.name} has no rows")
    found = {key: kinds.read_as(key, names[key], tally) for key, tally in tallies.items()}
    # Text that has numbers or dates in it is counted again, now label by label.
    mixed = {
        key: Tally(as_text=True)
        for key, tally in tallies.items()
        if found[key][0] is None and tally.has_uncounted_labels
    }
    if mixed:
        survey(sources, mixed, lambda key: False)
    rules, clocks, set_aside, notes = [], {}, [], []
    for key, tally in (tallies | mixed).items():
        name, (rule, rule_notes) = names[key], found[key]
        reason = (
            "not plain values" if tally.nested else kinds.reason_to_set_aside(name, rule, tally)
        )
        if tally.nested and key in included:
            raise ValueError(f"{name!r} holds lists, records or bytes, which cannot be compared")
        if reason is None or key in included:
            if rule and rule.meaning == "timestamp":
                _check_dates(name, tally)
            rules.append(rule or kinds.read_as_category(key, name, tally))
            notes += rule_notes
        else:
            set_aside.append(SetAside(name, reason))
            if rule and rule.meaning == "timestamp" and kinds.has_clear_dates(tally):
                clocks[name] = rule
    return (
        rules,
        clocks,
        counts,
        Remarks(tuple(set_aside), timestamps=tuple(clocks), notes=tuple(notes)),
    )


def _keys(sources: Sequence[Source], wanted: Wanted, option: str) -> list[str]:
    """The keys of the columns that an option names. All but ignored ones must be in every source."""
    names = sources[-1].names | sources[0].names
    keys = find_keys(names, wanted, option)
    for source in sources if option != "ignore" else ():
        if absent := [names[key] for key in keys if key not in source.names]:
            raise ValueError(f"{option} names {listed(absent)}, which {source.name} does not have")
    return keys


def _grouping(sources: Sequence[Source], groups: str) -> Grouping:
    name, _, period = groups.rpartition(":")
    if column_key(groups) in sources[0].names or column_key(name) not in sources[0].names:
        return Grouping(*_keys(sources, [groups], "groups"))
    if (period := period.strip().lower()) not in PERIODS:
        raise ValueError(
            f"the period in groups must be one of {', '.join(PERIODS)}, not {period!r}"
        )
    [key], tally = _keys(sources, [name], "groups"), Tally()
    survey(sources, {key: tally}, lambda key: False)
    # A period says that numbers are dates, whatever the column is called.
    clock, _ = kinds.read_as(key, "date", tally)
    if clock is None or clock.meaning != "timestamp":
        raise ValueError(
            f"groups asks for the {period} of {name!r}, which does not hold timestamps"
        )
    if period not in ("minute", "hour", "day") or tally.date_orders >= {"day", "month"}:
        _check_dates(name, tally)
    return Grouping(key, clock, period)


def _check_dates(name: str, tally: Tally) -> None:
    if not kinds.has_clear_dates(tally):
        raise ValueError(
            f"the dates of {name!r} do not show whether the day or the month comes first; "
            "write them as 2024-12-31"
        )
