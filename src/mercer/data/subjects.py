"""Whether a column's name speaks of people, of places or of things."""

import re
from dataclasses import dataclass

from mercer.data.naming import words_of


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
