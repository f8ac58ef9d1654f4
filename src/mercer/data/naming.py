"""What a column's name suggests. Its values must bear that out before it is set aside."""

import re

NUMBERED_THINGS = (
    "sample|serial|row|record|line|case|order|invoice|ticket|account|customer|client|user|patient"
    "|subject|participant|respondent|student|employee|member|policy|claim|transaction|item|product"
    "|session|phone|card|reference|ref|sequence|seq|obs|observation|entry|tracking|registration"
)
IDENTIFIER = re.compile(
    r"(.* )?(id|uid|uuid|guid|identifier)|id .*"
    rf"|(.* )?({NUMBERED_THINGS}) ?(id|number|num|no|nr|#|key|index)|s[lr]? no"
    r"|index|idx|key|pk|row|row ?names|serial|seq|no|nr|#|unnamed 0( \d+)?|level 0"
)
FREE_TEXT = re.compile(r"(.* )?(comment|note|remark|description|message|text|feedback|review)s?")
TIME = re.compile(r"\b(date|time|timestamp|datetime|epoch|ts|dt|created|updated|at$)\b")
TIME_TAKEN = re.compile(r"\b(elapsed|duration|response|latency|cpu|wall|total)\b")

KEY = r"( ?(id|name|code|key|number|num|no|nr|#))?( ?\d+)?"
ROLES = (
    "customer|cust|client|user|patient|participant|respondent|student|pupil|employee|worker|member"
    "|person|buyer|seller|guest|passenger|driver|rider|owner|holder|tenant|donor|applicant|author"
    "|manager|supervisor|agent|rep|salesperson|assignee|reviewer|doctor|physician|nurse|teacher"
    "|sender|recipient|contact|subscriber|household|account|login|handle|by"
)
PERSON = re.compile(rf"(.* )?(({ROLES}){KEY}|subject ?(id|no|number))|who")
PERSONAL_NAME = re.compile(
    rf"((.* )?({ROLES}|first|middle|last|given|family|full|sur|fore|nick|maiden|display|screen|f|l)"
    r" ?)?names?|name (first|last)|(vor|nach)name|nombre|apellidos?|nom|pr[eé]nom|nome|cognome"
)
ADDRESS = re.compile(r"(.* )?(add?ress?e?|addr|street)( ?line)?( ?\d)?")
PERSONAL_NUMBER = re.compile(
    r"(.* )?(\w*phone|mobile|cell|tel|telefon\w*|fax|msisdn|whatsapp|contact|ssn|social security"
    rf"|national insurance|passport|licen[cs]e|iban|card|account|mrn|imei){KEY}"
)
THING = re.compile(
    r"(.* )?(town|city|county|district|region|province|state|country|neighbou?rhood|zip|postal|post"
    r"|airport|origin|dest|destination|station|site|store|shop|branch|warehouse|school|hospital"
    r"|product|item|sku|brand|make|model|category|class|type|genre|colou?r|species|breed|language"
    r"|currency|carrier|airline|company|department|team|occupation|job|title|diagnosis|drug|plan)"
    + KEY
)


def suggests_identifier(name: str) -> bool:
    # NO is a gas.
    return name != "NO" and bool(IDENTIFIER.fullmatch(_words(name)))


def suggests_free_text(name: str) -> bool:
    return bool(FREE_TEXT.fullmatch(_words(name)))


def suggests_time(name: str) -> bool:
    return bool(TIME.search(_words(name))) and not TIME_TAKEN.search(_words(name))


def suggests_date(name: str) -> bool:
    return "date" in _words(name).split()


def suggests_person(name: str) -> bool:
    """As "customer" does, whose values may be people, or else a few kinds of them."""
    return bool(PERSON.fullmatch(_words(name)))


def suggests_personal_name(name: str) -> bool:
    return bool(PERSONAL_NAME.fullmatch(_words(name)))


def suggests_address(name: str) -> bool:
    return bool(ADDRESS.fullmatch(_words(name)))


def suggests_personal_number(name: str) -> bool:
    return bool(PERSONAL_NUMBER.fullmatch(_words(name)))


def suggests_thing(name: str) -> bool:
    """A place, a product or a kind: something that may have many values, none of them a person."""
    return bool(THING.fullmatch(_words(name)))


def has_plain_name(name: str) -> bool:
    """Whether a column of numbers with this name is a measurement, whatever its values."""
    return not (suggests_identifier(name) or suggests_time(name) or suggests_date(name))


def _words(name: str) -> str:
    """A name as lower-case words: "PassengerId" and "passenger_id" are both "passenger id"."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).casefold()
