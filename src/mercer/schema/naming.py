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


def suggests_identifier(name: str) -> bool:
    # NO is a gas.
    return name != "NO" and bool(IDENTIFIER.fullmatch(words_of(name)))


def suggests_free_text(name: str) -> bool:
    return bool(FREE_TEXT.fullmatch(words_of(name)))


def suggests_time(name: str) -> bool:
    return bool(TIME.search(words_of(name))) and not TIME_TAKEN.search(words_of(name))


def suggests_date(name: str) -> bool:
    return "date" in words_of(name).split()


def has_plain_name(name: str) -> bool:
    """Whether a column of numbers with this name is a measurement, whatever its values."""
    return not (suggests_identifier(name) or suggests_time(name) or suggests_date(name))


def words_of(name: str) -> str:
    """A name as lower-case words: "PassengerId" and "passenger_id" are both "passenger id"."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).casefold()
