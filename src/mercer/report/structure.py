"""How rows were found to be alike, and what was done about it, in a sentence."""

import re

from mercer.report.text import shortened
from mercer.structure.result import Grouping, Structure
from mercer.structure.stretches import FEWEST_STRETCHES

KEY_NAME = re.compile(r"(?i)([a-z]{2,}?[^\W\d_hsxy])[ _.]?(?:id|number|no|key)?")
"""A name, such as "customer_id", whose first word makes its plural with an s."""


def noun(grouping: Grouping, unit: str = "row") -> str:
    """What its units are called, in the plural."""
    if grouping.kind == "identifier":
        found = KEY_NAME.fullmatch(grouping.column or "")
        is_noun = found and not found[1].lower().endswith("id")
        return f"{found[1].lower()}s" if found and is_noun else "groups"
    return f"distinct {unit}s" if grouping.kind == "copies" else "stretches"


def sentence(structure: Structure, rows: int, verb: str, unit: str = "row") -> str:
    """As in "Rows of one customer_id are alike, so 120 customers were compared, not 960 rows"."""
    first, *others = structure.groupings
    likeness = _likeness(first, unit)
    outcome = f"so {first.units:,} {noun(first, unit)} were {verb}, not {rows:,} {unit}s"
    if first.too_few and first.kind in ("time", "order") and first.units <= FEWEST_STRETCHES:
        outcome = f"for so long that {rows:,} {unit}s make few independent stretches"
    elif first.on_changes:
        beyond = f" beyond a season of {first.on_changes:,} rows" * (first.on_changes > 1)
        outcome = f"so their changes{beyond} were {verb}, in {first.units:,} {noun(first, unit)}"
    more = dict.fromkeys(_likeness(one, unit) for one in others).keys() - {likeness}
    also = f" Also allowed for: {'; '.join(sorted(more))}." if more else ""
    return f"{likeness[0].upper()}{likeness[1:]}, {outcome}.{also}"


def _likeness(grouping: Grouping, unit: str) -> str:
    if grouping.kind == "copies":
        return f"{unit}s are repeated"
    if grouping.column is None:
        return f"neighbouring {unit}s are alike"
    relation = "of one" if grouping.kind == "identifier" else "close in"
    return f"{unit}s {relation} {shortened(grouping.column, 60)} are alike"
