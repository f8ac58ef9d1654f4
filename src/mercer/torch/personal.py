"""Whether a column's name speaks of people, of places or of things."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Floats
from mercer.schema.kinds import SEVERAL
from mercer.schema.naming import words_of
from mercer.schema.schema import Column


@dataclass(frozen=True)
class Names:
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

PEOPLE = Names(rf"(.* )?({ROLE}({KEY})?|by|name)( ?\d+)?|who")
"""Their values may be people, or else a few kinds of them."""
PEOPLES_KEYS = Names(rf"{ROLE}|(.* )?({ROLE}|subject){KEY}")
PEOPLES_NAMES = Names(
    rf"((.* )?({ROLE}|first|middle|last|given|family|full|sur|fore|nick|maiden|display|screen"
    r"|[flu]) ?)?names?|name (first|last)|(vor|nach)name"
    r"|nombre|apellidos?|nom|pr[eé]nom|nome|cognome"
)
PEOPLES_NUMBERS = Names(
    r".*(phone|\b(mobile|tel|telefon\w*|fax|msisdn|whatsapp|ssn|passport|iban|mrn|imei)\b).*"
    rf"|(.* )?(cell|contact|caller|social security|insurance|licen[cs]e|card|account)({KEY})?"
)
PEOPLES_FACTS = Names(r".*(birth|\b(born|dob|income|salary|wage|pay|earnings|balance)\b).*")
ADDRESSES = Names(r".*(add?ress?e?|\baddr|street)\d?\b.*")
PLACES = Names(
    r"(.* )?(town|city|county|district|region|province|state|country|neighbou?rhood|zip|postal|post"
    rf"|school)({KEY})?( ?\d+)?"
)
"""Where somebody may live. A rare one can stand for a person, as a product cannot."""
THINGS = Names(
    r"(.* )?(airport|origin|dest|destination|station|site|store|shop|branch|warehouse|hospital"
    r"|product|item|sku|brand|make|model|category|class|type|genre|colou?r|species|breed|language"
    r"|currency|carrier|airline|company|department|team|occupation|job|job title|role|industry"
    r"|diagnosis|drug|plan|method|status|channel|reason|group|grade|level|band|range|period|version"
    rf"|campaign|event|project|course|metric|user agent)({KEY})?( ?\d+)?"
)


def is_impersonal(name: str) -> bool:
    """Whether a column's values are places or things, however many they are."""
    return name in THINGS or name in PLACES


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
    if is_impersonal(name):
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


def are_personal_numbers(column: Column, distinct: Floats, rows: int) -> bool:
    """Whether a column's sorted, distinct values are phone numbers, people's keys or the like."""
    name, is_whole = column.name, len(distinct) and not (distinct % 1).any()
    if column.kind != "number" or not is_whole or is_impersonal(name):
        return False
    # The middle, as 0 or −1 may stand for a blank.
    low, high = (str(column.origin + int(one)) for one in np.quantile(distinct, [0.2, 0.8]))
    digits = len(low) if len(low) == len(high) else 0
    # No measurement of nine digits recurs. A moment in Unix time, which starts with 1, may.
    is_moment = low[0] == high[0] == "1" and digits in (10, 13, 16, 19)
    is_code = digits >= 9 and 2 < len(distinct) <= rows / 2 and (distinct % 100).any()
    return bool(
        (is_code and not is_moment)
        or (name in PEOPLES_NUMBERS and (digits >= 6 or len(high) >= 9))
        or (name in PEOPLES_KEYS and len(distinct) >= SEVERAL)
    )


def _is_full_name(text: str) -> bool:
    found = FULL_NAME.fullmatch(text[:LONGEST_DETAIL])
    return found is not None and found[1][0].isupper() and found[2][0].isupper()
