"""A comparison's facts as sentences, so that the terminal and the page say the same."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from mercer.comparison.result import AucInterval, Comparison, Gate, PairResult, Side
from mercer.report.numbers import figure, percent, rounded
from mercer.report.structure import noun, sentence
from mercer.report.text import shortened

MOST_NAMES = 12
MOST_NOTES = 20
LONGEST_NAME = 60
WIDE_INTERVAL = 0.35  # of an AUC: most of the way from 0.5 to 1
UNNAMED = {"A": "the first input", "B": "the second input"}
HEADLINES = {
    "different": "They differ",
    "no difference found": "No difference found",
    "too little data": "Too little data to tell",
    "depends on the order": "It depends on the rows' order",
}


class Remark(NamedTuple):
    """A warning casts doubt on the verdict. Other remarks say how it was reached."""

    title: str
    text: str
    is_warning: bool = False


def name(text: str) -> str:
    """A column's name, cut to a length that a report can hold."""
    return shortened(text, LONGEST_NAME)


def pair(found: PairResult) -> str:
    """A pair's two names."""
    return " and ".join(map(shortened, found.names))


def sides(result: Comparison) -> list[tuple[str, Side]]:
    """Each side, with its letter."""
    return [("A", result.a), ("B", result.b)]


def title(letter: str, side: Side, most: int = 200) -> str:
    """What to call a side. An array or a frame has only its argument's name."""
    return UNNAMED[letter] if side.name == letter.lower() else shortened(side.name, most)


def pvalue(value: float) -> str:
    """Two digits, or more where two would blur which side of a round level it is on."""
    rough = rounded(value, 2)
    return figure(value, 4 if rough < value and rough in (0.1, 0.05, 0.01) else 2)


def size(result: Comparison, side: Side) -> str:
    """How many rows, images or texts a side has, and in how many groups."""
    rows = _counted(side.rows, result.unit)
    if side.groups is None:
        return rows
    kind = result.structure.groupings[0].kind if result.structure else None
    if kind == "copies":
        return f"{rows}, {side.groups:,} distinct"
    return rows if kind in ("time", "order") else f"{rows} in {_counted(side.groups, 'group')}"


def verdict(result: Comparison) -> str:
    """What the p-value does and does not show."""
    units = _units(result)
    is_resampled = round(1 / result.smallest_pvalue) > result.n_resamples
    if result.verdict == "depends on the order":
        return _either_order(result)
    if result.approximate:
        return (
            f"The {units} are too few for an exact test, but the change is far beyond what sets "
            "them apart. So p is approximate."
        )
    if result.smallest_pvalue == 1:
        return f"With so few {units}, only an overwhelming change could be found."
    if result.verdict == "too little data":
        cause = f"{result.n_resamples:,} resamples" if is_resampled else f"so few {units}"
        outcome = f"no difference could be found at the level {result.alpha:g}, however large"
        if result.a.groups is not None and not is_resampled:
            outcome = f"only an overwhelming change could be found at the level {result.alpha:g}"
        return f"With {cause}, p cannot fall below {pvalue(result.smallest_pvalue)}, so {outcome}."
    if result.differs:
        splits = round(1 / result.smallest_pvalue) - 1
        as_far = round(result.pvalue / result.smallest_pvalue) - 1
        count = f"Only {as_far:,}" if as_far else "None"
        return f"{count} of {splits:,} random splits of the same {units} differed as much."
    if result.detectable_shift is None:
        return "That does not show that they are the same."
    where = "one feature" if result.unit != "row" else "one column"
    where = where if result.a.groups is None else where.replace("one", "one typical")
    return (
        f"A shift of {figure(result.detectable_shift, 2)} standard deviations in {where} "
        "would have been found 80% of the time."
    )


def _either_order(result: Comparison) -> str:
    assert result.structure
    if_sorted = pvalue(result.structure.pvalue_if_sorted)
    is_judged = result.smallest_pvalue <= result.alpha
    return (
        f"If the order is mere sorting, they differ (p = {if_sorted})."
        f" If it is time, {'no difference is found' if is_judged else 'there is too little data'}."
        " Settle it with --independent or --time."
    )


def structure(result: Comparison) -> str | None:
    """How rows were found to be alike, and the p-value that ignores it."""
    if not (found := result.structure):
        return None
    done = sentence(found, result.a.rows + result.b.rows, "compared", result.unit)
    if result.verdict == "depends on the order" or found.pvalue_by_rows == result.pvalue:
        return done
    return f"{done} By {result.unit}s, p = {pvalue(found.pvalue_by_rows)}."


def auc_decimals(interval: AucInterval | None) -> int:
    """Enough to tell the interval's ends apart."""
    width = interval.high - interval.low if interval else 1
    return 2 if width > 0.05 else 3 if width > 0.002 else 4


def auc(value: float, interval: AucInterval | None) -> tuple[str, str]:
    """The AUC, and its interval."""
    at, *ends = (f"{one:.{auc_decimals(interval)}f}" for one in (value, *(interval or ())))
    return f"AUC {at}", f"95% interval {' to '.join(ends)}" if ends else "no interval"


def effect(result: Comparison) -> str:
    """What the AUC means here."""
    if result.auc is None:
        return f"There are too few {_units(result)} to estimate the size of a difference."
    if result.auc_interval is None:
        return f"That is for these {result.unit}s. One side has too few {_units(result)} for more."
    if result.auc_interval.low > 0.5:
        share = percent(round(result.auc, 3 if result.auc > 0.99 or result.auc < 0.52 else 2))
        return (
            f"Given an unseen {result.unit} from each, the witness function tells which is which "
            f"{share} of the time."
        )
    if result.auc_interval.high - result.auc_interval.low > WIDE_INTERVAL:
        return f"So few {_units(result)} leave the size of a difference open."
    if result.differs:
        return f"The difference does not show clearly in single {result.unit}s."
    return f"Unseen {result.unit}s could not be told apart better than by chance."


def columns(result: Comparison) -> tuple[str, str | None] | None:
    """A heading for the columns, and a sentence if none is listed. None if nothing differs."""
    total, changed = len(result.columns), len(result.changed)
    if not (result.differs and total):
        return None
    if changed:
        return f"{changed:,} of {_counted(total, 'column')} changed", None
    if result.pairs:
        return (
            "Only the dependence changed",
            "No column changed on its own, but they go together differently.",
        )
    return (
        "No column stands out",
        "The difference is spread thinly over the columns, or lies in how they go together.",
    )


def gate_reasons(gate: Gate) -> Iterator[str]:
    """Why each of a gate's checks failed, or was not judged."""
    result = gate.comparison
    for letter, side in sides(result):
        if side.only_here:
            which, columns = title(letter, side), _listed(side.only_here)
            yield f"only {which} has {columns}: ignore it to let it pass"
    if gate.checks.get("fail_on_difference") == "failed":
        yield f"p = {result.pvalue:.3g} is at most {result.alpha:g}"
    if gate.checks.get("max_auc") == "failed":
        yield f"the tables differ, and the AUC of {result.auc:.3f} is above {gate.max_auc:g}"
    if result.verdict == "depends on the order":
        yield f"the verdict depends on the rows' order. {_either_order(result)}"
    elif result.verdict == "too little data":
        yield (
            f"there is too little data: these {_units(result)} and resamples give no p-value "
            f"below {result.smallest_pvalue:.3g}, and alpha is {result.alpha:g}"
        )
    elif gate.checks.get("max_auc") == "not judged":
        yield f"there is too little data: an AUC needs four distinct {result.unit}s a side"


def remarks(result: Comparison) -> list[Remark]:
    """Warnings first; then what was left out, and how the inputs were read."""
    notes = [Remark("Note", shortened(note, 400)) for note in result.notes[:MOST_NOTES]]
    if more := result.notes[MOST_NOTES:]:
        notes.append(Remark("Note", f"The JSON has {_counted(len(more), 'more note')}."))
    kinds = _copies, _drift, _left_out, _samples
    return [remark for kind in kinds for remark in kind(result)] + notes


def _copies(result: Comparison) -> Iterator[Remark]:
    if (copies := result.copies).too_alike:
        unit = result.unit
        examples = ", ".join(f"{a:,} = {b:,}" for a, b in copies.examples)
        searched = "" if result.a.rows_used.copies == result.a.rows else " of those searched"
        yield Remark(
            "Too alike",
            f"{copies.count:,} distinct {unit}s{searched} are in both A and B, where a random "
            f"split of the same {unit}s gives {copies.expected:,.0f} "
            f"(p = {pvalue(copies.pvalue)}). They may have been copied or leaked. "
            f"Some numbers, in A and in B: {examples}.",
            is_warning=True,
        )


def _drift(result: Comparison) -> Iterator[Remark]:
    groupings = result.structure.groupings if result.structure else ()
    if len(result.changed) > 1 and any(one.kind == "order" and one.too_few for one in groupings):
        yield Remark(
            "Row order",
            "If it is time, a slow drift may explain the lesser changes. --time allows for that.",
        )


def _left_out(result: Comparison) -> Iterator[Remark]:
    for letter, side in sides(result):
        if side.only_here:
            yield Remark(f"Only in {letter}", f"{_listed(side.only_here)} (not compared).", True)
    reason = attrgetter("reason")
    by_reason = groupby(sorted(result.set_aside, key=reason), reason)
    if parts := [f"{_listed([one.name for one in some])} ({why})" for why, some in by_reason]:
        yield Remark("Set aside", f"{'; '.join(parts)}. --include brings one back.")


def _samples(result: Comparison) -> Iterator[Remark]:
    a, b = result.a.rows_used, result.b.rows_used
    parts = [
        f"{what}: {in_a:,} and {in_b:,}"
        for what, in_a, in_b, is_shown in [
            (f"the AUC and the {result.unit}s shown", a.auc, b.auc, True),
            ("descriptions", a.descriptions, b.descriptions, bool(result.changed)),
            ("the search for copies", a.copies, b.copies, True),
        ]
        if is_shown and in_a + in_b < result.a.rows + result.b.rows
    ]
    if parts:
        sampled = f"Random {result.unit}s of A and B serve {'; '.join(parts)}."
        yield Remark("Sampled", f"The p-values count every {result.unit}. {sampled}")


def _units(result: Comparison) -> str:
    if result.structure:
        return noun(result.structure.groupings[0], result.unit)
    return f"{result.unit}s" if result.a.groups is None else "groups"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(map(name, names[:MOST_NAMES])) + more


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
