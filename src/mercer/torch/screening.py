"""Read a table for a generator, and find the values that would identify people if repeated.

A column is judged by its name, by the shape of its values, and by how few rows or people hold each.
docs/torch.md lists the rules.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
import pyarrow as pa

from mercer.data.form import Form, find_form
from mercer.data.open import as_frame, is_tabular, open_data
from mercer.data.sample import Dataset
from mercer.data.tables import TableSample
from mercer.inputs import Floats, Integers, TableLike
from mercer.readers.arrow import is_text, to_floats
from mercer.readers.selection import Wanted, find_keys
from mercer.readers.source import Source
from mercer.schema.kinds import SEVERAL, words_of
from mercer.schema.schema import Column, Schema
from mercer.torch.coding import Profile, date_part, find_date_format, unpack_dates
from mercer.torch.margins import Mask

MOST_REPEATS = 10
"""A row or a value that occurs more often than this identifies nobody, and may be repeated."""
RARE_SHARE = 1 / 200
"""A level is also rare if it has at most this share of the rows, however many they are."""
FILLERS = 3
"""This many of a column's commonest values may be placeholders, such as "guest" or 0."""


@dataclass(frozen=True)
class NamePattern:
    """The column names whose lower-case words match `pattern`. Ask with `in`."""

    pattern: str

    def __contains__(self, name: str) -> bool:
        return bool(re.fullmatch(self.pattern, words_of(name)))


KEY = r" ?(id|name|code|key|number|num|no|nr|#)"
ROLE = (
    "(customer|cust|client|user|patient|participant|respondent|student|pupil|employee|worker|member"
    "|person|buyer|seller|guest|passenger|driver|rider|owner|holder|tenant|donor|applicant|author"
    "|manager|supervisor|agent|rep|salesperson|assignee|reviewer|doctor|physician|surgeon|nurse"
    "|teacher|technician|engineer|analyst|officer|operator|cashier|courier|lead|staff|lawyer|spouse"
    "|child|mother|father|payee|payer|beneficiary|sender|recipient|caller|contact|subscriber"
    "|household|account|login|handle|actor|provider)"
)

PEOPLE = NamePattern(rf"(.* )?({ROLE}({KEY})?|by|name)( ?\d+)?|who")
"""These columns hold people, or else a few kinds of people."""
PEOPLES_KEYS = NamePattern(rf"{ROLE}|(.* )?({ROLE}|subject){KEY}")
PEOPLES_NAMES = NamePattern(
    rf"((.* )?({ROLE}|first|middle|last|given|family|full|sur|fore|nick|maiden|display|screen"
    r"|[flu]) ?)?names?|name (first|last)|(vor|nach)name"
    r"|nombre|apellidos?|nom|pr[eé]nom|nome|cognome"
)
PEOPLES_NUMBERS = NamePattern(
    r".*(phone|\b(mobile|tel|telefon\w*|fax|msisdn|whatsapp|ssn|passport|iban|mrn|imei)\b).*"
    rf"|(.* )?(cell|contact|caller|social security|insurance|licen[cs]e|card|account)({KEY})?"
)
PEOPLES_FACTS = NamePattern(r".*(birth|\b(born|dob|income|salary|wage|pay|earnings|balance)\b).*")
ADDRESSES = NamePattern(r".*(add?ress?e?|\baddr|street)\d?\b.*")
PLACES = NamePattern(
    r"(.* )?(town|city|county|district|region|province|state|country|neighbou?rhood|zip|postal|post"
    rf"|school)({KEY})?( ?\d+)?"
)
"""Where somebody may live. Unlike a rare product, a rare place can identify a person."""
THINGS = NamePattern(
    r"(.* )?(airport|origin|dest|destination|station|site|store|shop|branch|warehouse|hospital"
    r"|product|item|sku|brand|make|model|category|class|type|genre|colou?r|species|breed|language"
    r"|currency|carrier|airline|company|department|team|occupation|job|job title|role|industry"
    r"|diagnosis|drug|plan|method|status|channel|reason|group|grade|level|band|range|period|version"
    rf"|campaign|event|project|course|metric|user agent)({KEY})?( ?\d+)?"
)

STREETS = "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|square"
EMAIL = re.compile(r"[^\s@]@[^\s@]+\.\w")
DETAILS = {
    # Nine digits or more, unless they are a range of round numbers or of dates.
    "phone or card": r"(?![1-9][\d ]*[-–][\d ]*(00|99)$|(19|20)\d\d([-/.]\d\d){2}\D)"
    r"(tel:)?[+( ]*(\d[-–‐ ()./]{0,3}){9,}((x|ext\.?) ?\d+)?",
    "IP or MAC address": r"\d{1,3}(\.\d{1,3}){3}([:/]\d+)?|([\da-f]{0,4}:){3,7}[\da-f]{1,4}",
    "IBAN": r"[a-z]{2}\d\d ?\w{4}( ?\d){7}[\w ]*",
    "UUID": r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}",
    "street address": rf"\d+\w?,? (\S+ ){{1,4}}({STREETS})\b.*",
}
DETAIL = re.compile("|".join(f"(?:{one})" for one in DETAILS.values()), re.IGNORECASE)
LONGEST_DETAIL = 200
WORD = r"[^\W\d_](?:[^\W\d_]|['’-])*"
FULL_NAME = re.compile(rf"({WORD})(?:[ ,.]+{WORD}){{0,3}}[ ,.]+({WORD})\.?(?: ?\(.*\))?")


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """`values` are some or all of the rows of `dataset`. The other fields describe them all."""

    values: Floats
    dataset: Dataset
    form: Form
    profiles: tuple[Profile, ...] = ()
    """One for each column, once the table is screened."""

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(one.note for one in self.profiles if one.note)


def read_table(data: TableLike, *, ignore: Wanted = (), include: Wanted = ()) -> TrainingTable:
    """The rows in memory, with their timestamps, which a generator can imitate."""
    data = as_frame(data, "data")

    def keep(_: str, is_timestamp: bool) -> bool:
        # An array's columns have no names, so its samples could not lack one.
        return is_timestamp or not is_tabular(data)

    dataset = open_data(
        [data], names=["data"], ignore=ignore, include=include, keep=keep, place="memory"
    )
    return TrainingTable(dataset.values, dataset, find_form(data, dataset))


def screen(table: TrainingTable, include: Wanted) -> TrainingTable:
    """Profile each column. Those in `include`, and an array's, keep their real values."""
    schema, [sample] = table.dataset.schema, table.dataset.samples
    if isinstance(sample, TableSample) and not table.form.is_array:
        names = sample.source.names
        included = {names[key] for key in find_keys(names, include, "include")}
        may_hide, keys = set(schema.names) - included, list(_unread_keys(sample.source, schema))
    else:
        included = {one.name for one in schema.columns if one.kind == "category"}
        may_hide, keys = set(), []
    profiles = [
        _by_name_and_shape(column, cells, zone, may_hide=column.name in may_hide)
        for column, cells, zone in zip_longest(schema.columns, table.values.T, table.form.zones())
    ]
    keys += [cells for one, cells in zip(profiles, table.values.T, strict=True) if one.is_personal]
    people = [one for one in map(_people, keys) if one is not None]
    profiles = [
        _by_rarity(one, cells, people, is_included=one.column.name in included)
        for one, cells in zip(profiles, table.values.T, strict=True)
    ]
    return replace(table, profiles=tuple(profiles))


def _by_name_and_shape(
    column: Column, cells: Floats, zone: str | None, *, may_hide: bool
) -> Profile:
    distinct = np.unique(filled := cells[~np.isnan(cells)])
    profile = Profile(column, distinct, distinct[:0])
    if column.kind == "category":
        are_hidden = _personal_levels(column) & may_hide
        hidden = np.flatnonzero(are_hidden).astype(float)
        return replace(profile, hidden=hidden, is_personal=bool(are_hidden.all()))
    if zone:
        are_days = not (unpack_dates(distinct, zone) % 86_400 + distinct % 1).any()
        return replace(profile, date_format=zone) if are_days else replace(profile, zone=zone)
    is_plain = column.kind == "number" and not column.origin and cells.dtype == np.float64
    if is_plain and (date_format := find_date_format(distinct)):
        return replace(profile, column=replace(column, kind="timestamp"), date_format=date_format)
    if may_hide and _are_personal_numbers(column, distinct, len(filled)):
        return replace(profile, hidden=distinct, is_personal=True)
    return profile


def _is_impersonal(name: str) -> bool:
    """Whether a column's values are places or things, however many they are."""
    return name in THINGS or name in PLACES


def _personal_levels(column: Column) -> Mask:
    """Which of a category's levels are personal details. In a personal column, all are."""
    name, levels = column.name, [unicodedata.normalize("NFKC", one) for one in column.levels]
    are_details = np.array([bool(EMAIL.search(one)) for one in levels])
    if _is_impersonal(name):
        return are_details
    are_details |= [bool(DETAIL.fullmatch(one[:LONGEST_DETAIL])) for one in levels]
    digits = np.median([sum(map(str.isdigit, one)) for one in levels])
    are_several, full_names = len(levels) >= SEVERAL, np.mean(list(map(_is_full_name, levels)))
    is_personal = (
        are_details.mean() >= 0.5
        or name in PEOPLES_NAMES
        or (name in ADDRESSES and (are_several or digits > 0))
        or (name in PEOPLES_NUMBERS and digits >= 6)
        or (name in PEOPLE and (are_several or full_names >= 0.5))
        or (are_several and full_names >= 2 / 3)
    )
    return np.asarray(are_details | is_personal)


def _are_personal_numbers(column: Column, distinct: Floats, rows: int) -> bool:
    """Whether a column's sorted, distinct values are phone numbers, people's keys or the like."""
    name, is_whole = column.name, len(distinct) and not (distinct % 1).any()
    if column.kind != "number" or not is_whole or _is_impersonal(name):
        return False
    # Inner quantiles, as 0 or −1 may stand for a blank.
    low, high = (str(column.origin + int(one)) for one in np.quantile(distinct, [0.2, 0.8]))
    digits = len(low) if len(low) == len(high) else 0
    # No measurement of nine digits recurs. A Unix time, which starts with 1, may.
    is_time = low[0] == high[0] == "1" and digits in (10, 13, 16, 19)
    is_code = digits >= 9 and 2 < len(distinct) <= rows / 2 and (distinct % 100).any()
    return bool(
        (is_code and not is_time)
        or (name in PEOPLES_NUMBERS and (digits >= 6 or len(high) >= 9))
        or (name in PEOPLES_KEYS and len(distinct) >= SEVERAL)
    )


def _is_full_name(text: str) -> bool:
    found = FULL_NAME.fullmatch(text[:LONGEST_DETAIL])
    return found is not None and found[1][0].isupper() and found[2][0].isupper()


def _by_rarity(
    profile: Profile, cells: Floats, people: list[Integers], *, is_included: bool
) -> Profile:
    """Add what follows from how few rows, or people, hold each value."""
    column, filled = profile.column, ~np.isnan(cells)
    is_category = column.kind == "category"
    stored = profile.to_store(cells[filled])
    values, places, counts = np.unique(stored, return_inverse=True, return_counts=True)
    holders = np.full(len(values), np.inf)  # the fewest people that any key finds for each value
    for person in people:
        pairs = np.unique(person[filled] * len(values) + places)
        holders = np.minimum(holders, np.bincount(pairs % len(values), minlength=len(values)))
    are_private = holders <= min(2, len(values) / SEVERAL)
    most = max(min(MOST_REPEATS, len(values) / 2), RARE_SHARE * len(stored) * is_category)
    are_rare = counts <= most
    if profile.is_ordered and len(values) >= SEVERAL:
        digits = np.zeros(len(values))
        digits[~are_rare] = [_significant_digits(one) for one in values[~are_rare].tolist()]
        is_number = column.kind != "timestamp"
        are_private |= (column.name in PEOPLES_FACTS) & (digits > 3)
        are_private &= are_rare | (digits > 2)
        # Six digits identify a row's owner. More than ten come from arithmetic, as in 1 / 3.
        are_rare |= is_number & (digits >= 6) & (digits <= 10) & (counts <= len(stored) / 4)
    are_rare |= are_private
    singles_out = _fill_most_cells(are_rare, counts)

    is_thing = _is_impersonal(column.name) and not (values % 1).any()
    if is_category and singles_out and not (is_thing or is_included):
        profile = replace(profile, hidden=np.arange(float(len(column.levels))), is_personal=True)
    if len(profile.hidden):
        what = "has personal details or" if profile.is_personal else "has some personal details or"
        note = f"{column.name!r} {what} values that single out a few rows, which get stand-ins."
        return replace(profile, common=values, singles_out=profile.is_personal, note=note)
    if is_category or is_thing or is_included:
        rare = int(np.count_nonzero(are_rare | (counts <= len(stored) / 100)))
        note = f"{column.name!r} is kept, though {rare:,} of its real values are rare."
        common = values if is_category or is_thing else values[counts > 1]
        is_key = not is_category and 2 * len(values) > len(stored)
        return replace(profile, common=common, singles_out=is_key, note=note * (rare >= SEVERAL))
    # If every date is a month's first day, or every one its last, no nearby date would do.
    days = (date_part(values + shift, "day") for shift in (0, 86_400))
    are_months = column.kind == "timestamp" and any((one == 1).all() for one in days)
    return replace(
        profile,
        common=values[~are_rare | are_months],
        singles_out=singles_out,
        follows_people=_fill_most_cells(are_private, counts),
    )


def _fill_most_cells(chosen: Mask, counts: Integers) -> bool:
    """Whether the chosen values fill two thirds of the cells, placeholders aside."""
    rest = np.argsort(counts)[:-FILLERS]
    return len(counts) >= SEVERAL and bool(np.average(chosen[rest], weights=counts[rest]) >= 2 / 3)


def _significant_digits(value: float) -> int:
    """A sentinel such as 999999 has none."""
    digits = f"{abs(value):.11e}".partition("e")[0].replace(".", "").rstrip("0")
    return len(digits) if digits.strip("9") else 0


def _unread_keys(source: Source, schema: Schema) -> Iterator[Floats]:
    """Codes for each identifier and each ignored column, since they may tell people apart."""
    others = ({one.name for one in schema.set_aside} - set(schema.identifiers)) | set(schema.names)
    for key, name in source.names.items():
        if name not in others and not _is_impersonal(name):
            parts = [columns[key] for columns, _ in source.pieces([key])]
            if all(is_text(one) or pa.types.is_primitive(one.type) for one in parts):
                texts = pa.concat_arrays([one.cast(pa.large_string()) for one in parts])
                yield to_floats(texts.dictionary_encode().indices)


def _people(keys: Floats) -> Integers | None:
    """A number for each row's person, if there are several people and they recur."""
    values, places = np.unique(keys, return_inverse=True)
    if not SEVERAL <= len(values) < len(keys):
        return None
    return np.where(np.isnan(keys), len(values) + np.arange(len(keys)), places)
