"""Decide, for several tables together, which columns are read and how."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from mercer.readers.selection import Keep, Selection, listed
from mercer.readers.source import Source, keys_named
from mercer.schema.kinds import (
    Decision,
    check_dates,
    decide,
    has_plain_name,
    read_as,
    suggests_unit,
)
from mercer.schema.rules import Rule
from mercer.schema.schema import Column, Schema, SetAside
from mercer.schema.survey import FEW, Tally, survey

MOST_KEYS = 4
"""So many timestamps, and as many identifiers, are searched for dependence."""


class FittedSchema(NamedTuple):
    """A schema, and what was found on the way. The lists have an entry for each source."""

    schema: Schema
    lengths: list[list[int]]
    """The rows in each shard."""
    unmatched: list[list[str]]
    notes: tuple[str, ...]


def fit_schema(
    sources: Sequence[Source], selection: Selection, label_keys: Collection[str]
) -> FittedSchema:
    """Survey the pooled rows. The columns `label_keys` give labels, and are not read as values."""
    names, included, unmatched = _match(sources, selection, label_keys)
    tallies, surveys = survey(sources, names, plain=[k for k in names if has_plain_name(names[k])])
    for source, found in zip(sources, surveys, strict=True):
        if not sum(found.lengths):
            raise ValueError(f"{source.name} has no rows")

    def keep(name: str, is_timestamp: bool) -> bool:
        return name in included or bool(selection.keep and selection.keep(name, is_timestamp))

    decisions = _decide(sources, names, tallies, keep)
    rules = tuple(one.rule for one in decisions.values() if one.rule and not one.reason)
    aside = {key: SetAside(one.name, one.reason) for key, one in decisions.items() if one.reason}
    if not rules:
        reasons = "; ".join(f"{one.name!r} is {one.reason}" for one in list(aside.values())[:12])
        remedy = f": {reasons}. Name a column in include to keep it" if reasons else ""
        raise ValueError(f"no column is left to read{remedy}")
    notes = [note for found in surveys for note in found.notes]
    notes += [note for one in decisions.values() for note in one.notes]

    # A column that is set aside counts as absent from a source in which it is all blank.
    for key in [key for key in aside if tallies[key].meanings.total() > FEW]:
        blank = [key in one.tallies and not one.tallies[key].meanings.total() for one in surveys]
        for source, is_blank, own in zip(sources, blank, unmatched, strict=True):
            if is_blank:
                notes.append(f"{names[key]!r} is blank in every row of {source.name} alone.")
            elif any(blank):
                own.append(names[key])
                aside.pop(key, None)

    schema = Schema(
        columns=tuple(rule.column for rule in rules),
        rules=rules,
        set_aside=tuple(aside.values()),
        identifiers=tuple(one.name for one in decisions.values() if one.is_identifier),
        keys=_keys(sources, selection, decisions, label_keys),
        chosen=tuple(sorted(included)),
    )
    lengths = [found.lengths for found in surveys]
    return FittedSchema(schema, lengths, unmatched, tuple(dict.fromkeys(notes)))


def _keys(
    sources: Sequence[Source],
    selection: Selection,
    decisions: dict[str, Decision],
    label_keys: Collection[str],
) -> tuple[Rule, ...]:
    """Timestamps, then identifiers. To ignore a customer's number does not untie their rows."""
    ignored = {
        key: name
        for key, name in sources[0].names.items()
        if key not in decisions and key not in label_keys
        if suggests_unit(name) or not has_plain_name(name)
        if all(key in source.names for source in sources)
    }
    if ignored:
        tallies = survey(sources, ignored)[0]
        decisions = decisions | _decide(sources, ignored, tallies, lambda *_: False)
    clocks = [one.rule for one in decisions.values() if one.rule and one.reason]
    if selection.time is not None:
        clocks = [_named_clock(sources, selection.time)]
    identifiers = [
        Rule(key, Column(one.name), "word")
        for key, one in decisions.items()
        if one.is_identifier or (key in ignored and suggests_unit(one.name))
    ]
    return (*clocks[:MOST_KEYS], *identifiers[:MOST_KEYS])


def _named_clock(sources: Sequence[Source], time: str) -> Rule:
    [key, *_] = keys_named(sources, [time], "time")
    name, tally = sources[0].names[key], survey(sources, [key])[0][key]
    rule = read_as(key, name, tally).rule
    if not (tally.meanings.total() or tally.words):
        raise ValueError(f"time names {name!r}, which is blank in every row")
    if rule is None or rule.meaning == "boolean":
        raise ValueError(f"time names {name!r}, which holds neither timestamps nor numbers")
    check_dates(name, tally)
    return rule


def _match(
    sources: Sequence[Source], selection: Selection, label_keys: Collection[str]
) -> tuple[dict[str, str], set[str], list[list[str]]]:
    """The columns to survey, those never to set aside, and each source's that another lacks."""
    first = sources[0]
    shared = [key for key in first.names if all(key in source.names for source in sources)]
    if not shared:
        each = " and ".join(f"{one.name} has {listed(one.names.values())}" for one in sources)
        are_lines = len(first.names) == 1 and first.name.lower().endswith(".txt")
        remedy = "; if each line is a text to embed, name a model with --model" if are_lines else ""
        raise ValueError(f"columns are matched by name, but {each}{remedy}")
    ignored = {*keys_named(sources, selection.ignore, "ignore", in_all=False), *label_keys}
    is_limited = selection.columns is not None
    wanted = [] if selection.columns is None else keys_named(sources, selection.columns, "columns")
    wanted += keys_named(sources, selection.include, "include")
    matched = ignored.union(shared)
    unmatched = [
        [] if is_limited else [name for key, name in source.names.items() if key not in matched]
        for source in sources
    ]
    keys = [key for key in (wanted if is_limited else shared) if key not in ignored]
    return {key: first.names[key] for key in keys}, {first.names[key] for key in wanted}, unmatched


def _decide(
    sources: Sequence[Source], names: dict[str, str], tallies: dict[str, Tally], keep: Keep
) -> dict[str, Decision]:
    typed = {key: read_as(key, names[key], tally) for key, tally in tallies.items()}
    # Text that has numbers or dates in it is counted again, now label by label.
    mixed = [
        key
        for key, tally in tallies.items()
        if typed[key].rule is None and tally.beyond_words and not (tally.overflows or tally.nested)
    ]
    if mixed:
        tallies = tallies | survey(sources, mixed, as_text=True)[0]
    return {key: decide(key, typed[key], tally, keep) for key, tally in tallies.items()}
