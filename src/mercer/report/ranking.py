"""A ranking of columns by dependence, as terminal text and as JSON."""

import json

from rich.cells import cell_len

from mercer.inference.ranking import Dependence, Link
from mercer.report.text import encodable, printable, shortened

FORMAT_VERSION = 1
LEVEL = 0.05
BAR = 20
# Further out, the tail's shape is more assumed than known.
SMALLEST_SHOWN = 1e-12


def as_text(result: Dependence, top: int = 20, encoding: str = "utf-8") -> str:
    """The `top` pairs, one to a line, in characters that `encoding` has."""
    mark = encodable("█", encoding)

    def name(text: str) -> str:
        return encodable(shortened(printable(text)), encoding)

    def cells(link: Link) -> list[str]:
        names = name(link.x) if result.target else f"{name(link.x)}  ~  {name(link.y)}"
        pvalue = f"{link.pvalue:.2g}" if link.pvalue >= SMALLEST_SHOWN else f"<{SMALLEST_SHOWN:g}"
        bar = (mark if link.pvalue <= LEVEL else ".") * round(BAR * link.effect_size)
        return [names, f"{link.effect_size:.2f}", pvalue, bar]

    found = sum(link.pvalue <= LEVEL for link in result.pairs)
    subject = f"columns depend on {name(result.target)}" if result.target else "pairs are dependent"
    given = f" given {', '.join(map(name, result.given))}" if result.given else ""
    rows = [["", "effect", "adjusted p", ""], *map(cells, result.pairs[:top])]
    width = max(cell_len(row[0]) for row in rows)
    lines = [
        f"{found:,} of {len(result.pairs):,} {subject}{given}, "
        f"at adjusted p <= {LEVEL} ({result.rows:,} rows).",
        "",
        *(
            f"{names}{' ' * (width - cell_len(names))}  {effect:>6}  {pvalue:>10}  {bar}".rstrip()
            for names, effect, pvalue, bar in rows
        ),
    ]
    if more := len(result.pairs[top:]):
        lines.append(f"and {more:,} more")
    return "\n".join(lines)


def notes(result: Dependence) -> list[str]:
    """What was set aside, and what else was decided while reading."""
    aside = [f"Set aside {one.name!r}: it is {one.reason}." for one in result.remarks.set_aside]
    return [*aside, *result.remarks.notes]


def as_json(result: Dependence) -> str:
    """Every pair, under the names of the result's own fields."""
    record = {
        "format_version": FORMAT_VERSION,
        "rows": result.rows,
        "columns": result.columns,
        "target": result.target,
        "given": result.given,
        "pairs": [link._asdict() for link in result.pairs],
        "notes": notes(result),
    }
    return json.dumps(record, indent=2, allow_nan=False)
