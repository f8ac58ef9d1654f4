"""Which columns hold a person's details, by their names and the shapes of their values."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mercer.data import naming
from mercer.data.kinds import SEVERAL
from mercer.data.sample import Column
from mercer.inputs import Floats

STREETS = "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|square"
DETAILS = {
    "email": r".*[^\s@]@[^\s@]+\.\w+.*",
    # Nine digits or more. Two plain groups are a range, as in 50000-75000.
    "phone or card": r"(?![1-9]\d* ?- ?\d+$)[+(]*(\d[ ()./-]{0,3}){9,}((x|ext\.?) ?\d+)?",
    "IP or MAC address": r"\d{1,3}(\.\d{1,3}){3}|([\da-f]{0,4}:){3,7}[\da-f]{1,4}",
    "IBAN": r"[a-z]{2}\d\d ?\w{4}( ?\d){7}[\w ]*",
    "UUID": r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}",
    "street address": rf"\d+\w?,? (\S+ ){{1,4}}({STREETS})\b.*",
}
DETAIL = re.compile("|".join(f"(?:{one})" for one in DETAILS.values()), re.IGNORECASE)
LONGEST_DETAIL = 200
NAME = re.compile(r"[^\W\d_]+([ ,.'’-]+[^\W\d_]+){1,4}\.?")


def personal_levels(column: Column) -> NDArray[np.bool_]:
    """Which of a category's levels are somebody's details: all, if the column is one of such."""
    name, levels = column.name, column.levels
    are_details = np.array([bool(DETAIL.fullmatch(one[:LONGEST_DETAIL])) for one in levels])
    has_numbers = np.mean([sum(map(str.isdigit, one)) >= 5 for one in levels]) >= 0.5
    are_several, full_names = len(levels) >= SEVERAL, _share_of_full_names(levels)
    is_personal = (
        are_details.mean() >= 0.5
        or naming.suggests_personal_name(name)
        or (naming.suggests_address(name) and (are_several or " " in levels[-1]))
        or (naming.suggests_personal_number(name) and has_numbers)
        or (naming.suggests_person(name) and (are_several or full_names >= 0.5))
        or (are_several and full_names >= 0.8 and not naming.suggests_thing(name))
    )
    return np.asarray(are_details | is_personal)


def are_personal_numbers(column: Column, distinct: Floats, rows: int) -> bool:
    """Whether a column's sorted, distinct values are phone numbers, people's keys or the like."""
    if column.kind != "number" or not len(distinct) or (distinct % 1).any():
        return False
    # The middle, as 0 or −1 may stand for a blank.
    low, high = (str(column.origin + int(one)) for one in np.quantile(distinct, [0.2, 0.8]))
    if naming.suggests_personal_number(column.name) and len(high) >= 5:
        return True
    if len(distinct) < SEVERAL or naming.suggests_thing(column.name):
        return False
    # No measurement of nine digits recurs. A moment in Unix time, which starts with 1, may.
    is_moment = low[0] == high[0] == "1" and len(low) in (10, 13, 16, 19)
    is_long = len(high) == len(low) >= 9 and (distinct % 100).any() and not is_moment
    is_code = is_long and len(distinct) <= rows / 2
    return bool(is_code or naming.suggests_person(column.name))


def _share_of_full_names(levels: Sequence[str]) -> float:
    words = (one.split() if NAME.fullmatch(one[:LONGEST_DETAIL]) else [] for one in levels)
    return float(np.mean([len(one) > 1 and (one[0][0] + one[-1][0]).isupper() for one in words]))
