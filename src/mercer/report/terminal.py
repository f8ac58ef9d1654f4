"""A comparison as text for a terminal. Users' text never passes through Rich's markup."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from mercer.comparison.result import AucInterval, Comparison
from mercer.report import wording
from mercer.report.text import encodable, printable, shortened

MOST_COLUMNS, MOST_PAIRS, MOST_ROWS = 15, 6, 3
GAUGE = 26  # cells
NARROW, WIDEST, UNWRAPPED = 64, 110, 10_000
KEY = "  adjusted p; A → B", "dim"
SIDE_STYLES = {"A": "bold blue", "B": "bold dark_orange3"}
VERDICT_STYLES = {
    "different": "red",
    "no difference found": "green",
    "too little data": "yellow",
    "depends on the order": "yellow",
}


def as_text(result: Comparison, stream: TextIO | None = None) -> str:
    """The report, in the width, colours and encoding of `stream`. Only a terminal's lines wrap."""
    is_terminal = None if stream else False  # None leaves it to the stream and the environment
    console = Console(file=stream or io.StringIO(), force_terminal=is_terminal, force_jupyter=False)
    console.width = min(console.width, WIDEST) if console.is_terminal else UNWRAPPED
    report = _Report(result, console.width < NARROW, console.encoding)
    with console.capture() as capture:
        console.print(report.layout())
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


@dataclass(frozen=True)
class _Report:
    result: Comparison
    is_narrow: bool
    encoding: str

    def layout(self) -> Group:
        """The sections that have anything to show, with an empty line between each two."""
        summary = self.inputs(), self.verdict(), self.effect()
        details = self.columns(), self.pairs(), self.rows(), self.remarks()
        sections = filter(None, map(list, (*summary, *details)))
        return Group(*[line for section in sections for line in (Text(), *section)][1:])

    def inputs(self) -> Iterator[RenderableType]:
        rows = []
        for letter, side in wording.sides(self.result):
            size = f"  {wording.size(self.result, side)}", "dim"
            rows.append(
                [(letter, SIDE_STYLES[letter]), self._text(wording.title(letter, side), size)]
            )
        yield self._grid(rows, stacks=False)

    def verdict(self) -> Iterator[RenderableType]:
        verdict = self.result.verdict
        headline = wording.HEADLINES[verdict], f"bold {VERDICT_STYLES[verdict]}"
        yield self._text(headline, (f"  p = {wording.pvalue(self.result.pvalue)}", "bold"))
        yield self._text(wording.verdict(self.result))
        if structure := wording.structure(self.result):
            yield self._text(structure)

    def effect(self) -> Iterator[RenderableType]:
        auc, interval = self.result.auc, self.result.auc_interval
        if auc is not None:
            estimate, ends = wording.auc(auc, interval)
            yield self._text((estimate, "bold"), f"  {ends}")
            if interval and not self.is_narrow:
                yield self._gauge(auc, interval)
        yield self._text(wording.effect(self.result))

    def columns(self) -> Iterator[RenderableType]:
        if summary := wording.columns(self.result):
            heading, sentence = summary
            yield self._text((heading, "bold"), "" if sentence else KEY)
            changed = self.result.changed
            rows = [(wording.name(one.name), one.pvalue, one.description) for one in changed]
            yield self._text(sentence) if sentence else self._findings(rows, MOST_COLUMNS)

    def pairs(self) -> Iterator[RenderableType]:
        if rows := [(wording.pair(one), one.pvalue, one.description) for one in self.result.pairs]:
            if self.result.changed:
                yield self._text(("The dependence changed too", "bold"), KEY)
            yield self._findings(rows, MOST_PAIRS)

    def rows(self) -> Iterator[RenderableType]:
        rows, names = [], []
        for letter, side in wording.sides(self.result):
            for row in side.over_represented[:MOST_ROWS]:
                names = [] if self.is_narrow else list(row.values)
                item = shortened(row.item, 200) if row.item else f"row {row.number:,}"
                rows.append([(letter, SIDE_STYLES[letter]), item, *map(row.values.get, names)])
        if rows:
            yield self._text((f"Most over-represented {self.result.unit}s", "bold"))
            header = ["", "", *((shortened(name, 30), "dim") for name in names)]
            yield self._grid([header, *rows] if names else rows, stacks=False)

    def remarks(self) -> Iterator[RenderableType]:
        if rows := [
            [(title, "bold yellow"), text] if is_warning else [(title, "dim"), (text, "dim")]
            for title, text, is_warning in wording.remarks(self.result)
        ]:
            yield self._grid(rows)

    def _findings(self, rows: Sequence[tuple[str, float, str]], most: int) -> RenderableType:
        cells = [[(name, "cyan"), (wording.pvalue(p), "dim"), text] for name, p, text in rows]
        more = [Text(f"and {len(rows) - most:,} more, in the JSON", "dim")] * (len(rows) > most)
        return Group(self._grid(cells[:most]), *more)

    def _gauge(self, auc: float, interval: AucInterval) -> Text:
        shown = (round(one, wording.auc_decimals(interval)) for one in (auc, *interval))
        at, start, end = (round(max(2 * one - 1, 0) * (GAUGE - 1)) for one in shown)
        inside = "━" * (at - start) + "●" + "━" * (end - at), "bold"
        before, after = ("─" * start, "dim"), ("─" * (GAUGE - 1 - end), "dim")
        left, right = ("indistinguishable 0.5 ", "dim"), (" 1 separable", "dim")
        return self._text(left, before, inside, after, right)

    def _grid(self, rows: Sequence[Sequence[Any]], *, stacks: bool = True) -> RenderableType:
        """Rows of cells, each a Text or a span. A narrow terminal's rows are not aligned."""
        cells = [[one if isinstance(one, Text) else self._text(one) for one in row] for row in rows]
        if stacks and self.is_narrow:
            return Group(*(Text("  ").join(row) for row in cells))
        grid = Table.grid(*(Column(overflow="fold") for _ in cells[0]), padding=(0, 2))
        for row in cells:
            grid.add_row(*row)
        return grid

    def _text(self, *spans: str | tuple[str, str]) -> Text:
        """Safe text, from spans that are plain or have a style."""
        styled = ((span, "") if isinstance(span, str) else span for span in spans)
        return Text.assemble(
            *((encodable(printable(text), self.encoding), style) for text, style in styled)
        )
