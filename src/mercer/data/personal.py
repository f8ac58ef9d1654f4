"""Which columns hold a person's details, by their names and the shapes of their values."""

import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

from mercer.data import subjects
from mercer.data.kinds import SEVERAL
from mercer.data.sample import Column
from mercer.inputs import Floats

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


def personal_levels(column: Column) -> NDArray[np.bool_]:
    """Which of a category's levels are somebody's details: all, if the column is one of such."""
    name, levels = column.name, [unicodedata.normalize("NFKC", one) for one in column.levels]
    are_details = np.array([bool(EMAIL.search(one)) for one in levels])
    if subjects.is_impersonal(name):
        return are_details
    are_details |= [bool(DETAIL.fullmatch(one[:LONGEST_DETAIL])) for one in levels]
    digits = np.median([sum(map(str.isdigit, one)) for one in levels])
    are_several, full_names = len(levels) >= SEVERAL, np.mean(list(map(_is_full_name, levels)))
    is_personal = (
        are_details.mean() >= 0.5
        or name in subjects.PEOPLES_NAMES
        or (name in subjects.ADDRESSES and (are_several or digits > 0))
        or (name in subjects.PEOPLES_NUMBERS and digits >= 6)
        or (name in subjects.PEOPLE and (are_several or full_names >= 0.5))
        or (are_several and full_names >= 2 / 3)
    )
    return np.asarray(are_details | is_personal)


def are_personal_numbers(column: Column, distinct: Floats, rows: int) -> bool:
    """Whether a column's sorted, distinct values are phone numbers, people's keys or the like."""
    name, is_whole = column.name, len(distinct) and not (distinct % 1).any()
    if column.kind != "number" or not is_whole or subjects.is_impersonal(name):
        return False
    # The middle, as 0 or −1 may stand for a blank.
    low, high = (str(column.origin + int(one)) for one in np.quantile(distinct, [0.2, 0.8]))
    digits = len(low) if len(low) == len(high) else 0
    # No measurement of nine digits recurs. A moment in Unix time, which starts with 1, may.
    is_moment = low[0] == high[0] == "1" and digits in (10, 13, 16, 19)
    is_code = digits >= 9 and 2 < len(distinct) <= rows / 2 and (distinct % 100).any()
    return bool(
        (is_code and not is_moment)
        or (name in subjects.PEOPLES_NUMBERS and (digits >= 6 or len(high) >= 9))
        or (name in subjects.PEOPLES_KEYS and len(distinct) >= SEVERAL)
    )


def _is_full_name(text: str) -> bool:
    found = FULL_NAME.fullmatch(text[:LONGEST_DETAIL])
    return found is not None and found[1][0].isupper() and found[2][0].isupper()
