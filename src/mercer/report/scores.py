"""A scorecard as terminal text and as JSON, and the notes of the commands on features."""

from dataclasses import asdict
from typing import Any

from mercer.features.files import Features, Location
from mercer.report.text import printable
from mercer.scores.card import Scorecard
from mercer.scores.score import FEWEST_ROWS, Score

FORMAT_VERSION = 1
LEGEND = "A value is the score as usually published. An estimate corrects it for the sample sizes."
HEADINGS = ("value", "estimate", "95% interval")


def as_text(card: Scorecard) -> str:
    """A table for each generator, the floor's, and which generator is closer."""
    real, *generated = card.names
    model = card.model.name if card.model else "a model that the files do not record"
    parts = [[f"{card.width:,} features from {model}", LEGEND]]
    for name, scores in zip(generated, card.scores, strict=True):
        parts.append(_table(f"{real} against {name}", scores))
    if card.floor:
        parts.append(_table(f"The floor: half of {real} against the other half", card.floor))
    if card.relative:
        verdict = f"Neither is clearly closer to {real}"
        if card.closer:
            verdict = f"{card.closer} is closer to {real}"
        gap, (low, high) = card.relative.statistic, card.relative.interval
        pvalue = card.relative.two_sided_pvalue
        shown = f"= {pvalue:.2g}" if pvalue >= 1e-6 else "< 1e-06"
        parts.append(
            [
                f"{verdict} (two-sided p {shown}).",
                f"Gaussian MMD², {generated[1]} minus {generated[0]}: "
                f"{gap:.3g} (95% interval {low:.3g} to {high:.3g})",
            ]
        )
    return "\n\n".join("\n".join(map(printable, lines)) for lines in parts)


def as_json(card: Scorecard) -> dict[str, Any]:
    """The same figures, for a program to read."""
    samples = [
        {"name": name, "count": count} for name, count in zip(card.names, card.counts, strict=True)
    ]
    relative = card.relative and {
        "closer": card.closer,
        "pvalue": card.relative.two_sided_pvalue,
        "difference": card.relative.statistic,
        "interval": card.relative.interval,
        "kernel": repr(card.relative.kernel),
    }
    return {
        "format_version": FORMAT_VERSION,
        "model": card.model and asdict(card.model),
        "features": card.width,
        "real": samples[0],
        "generated": [
            sample | _by_name(scores)
            for sample, scores in zip(samples[1:], card.scores, strict=True)
        ],
        "floor": {"counts": card.floor[0].counts} | _by_name(card.floor) if card.floor else None,
        "relative": relative,
        "notes": notes_on(card),
    }


def notes_on(card: Scorecard) -> list[str]:
    """What was left out or unchecked, and which figures to trust less."""
    unchecked = card.unrecorded if card.model else []
    notes = [*card.reading_notes]
    notes += [f"{path} does not record its model, so that is unchecked" for path in unchecked]
    if card.fid_keeps_bias:
        notes.append(
            "FID's bias stays unless rows outnumber features twice over; go by KID or CMMD"
        )
    if card.has_statistics:
        notes.append("statistics are taken as exact, and serve only FID")
    if len(card.scores) == 2 and card.relative is None:
        notes.append(f"to test which is closer, give at least {FEWEST_ROWS} rows of each input")
    return notes


def notes_on_saving(features: Features, path: Location) -> list[str]:
    """What was left out of `features`, and what was written to `path`."""
    origin = f" from {features.model.name}" if features.model else ""
    return [*features.notes, f"wrote {path}: {len(features):,} rows of features{origin}"]


def _table(title: str, scores: list[Score]) -> list[str]:
    counts = " and ".join("unknown" if n is None else f"{n:,}" for n in scores[0].counts)
    lines = [f"{title} ({counts} rows)", _line("", *HEADINGS)]
    for score in scores:
        cells = [f"{score.value:.5g}"]
        if score.has_interval:
            cells += [f"{score.estimate:.4g}", "{:.4g} to {:.4g}".format(*score.interval)]
        lines.append(_line(score.name, *cells))
    return lines


def _line(name: str, value: str, estimate: str = "-", interval: str = "-") -> str:
    return f"  {name:<5}{value:>12}{estimate:>12}   {interval}"


def _by_name(scores: list[Score]) -> dict[str, Any]:
    return {
        score.name.lower(): {"value": score.value}
        | {
            field: getattr(score, field) if score.has_interval else None
            for field in ("estimate", "standard_error", "interval")
        }
        for score in scores
    }
